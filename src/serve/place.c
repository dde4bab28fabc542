#include "serve/place.h"

bool place_take(struct place *place, struct exchange *exchange) {
    struct server *server = exchange->server;
    struct service *service = exchange->hold.service;
    place->is_taken = true;
    if (service->n_places++ < service->info.max_streams + server->options.max_queue)
        place->has_doorbell = doorbell_open(&place->doorbell);
    return place->has_doorbell ||
           fault_set(&exchange->fault, HTTP_TOO_MANY_REQUESTS, NULL, "queue_full",
                     "the server's queue is full; try again later, or raise its --max-queue");
}

void place_leave(struct place *place, struct exchange *exchange) {
    if (place->is_taken)
        exchange->hold.service->n_places--;
    place->is_taken = false;
}

void place_free(struct place *place, struct exchange *exchange) {
    place_leave(place, exchange);
    if (place->has_doorbell)
        doorbell_close(place->doorbell);
    place->has_doorbell = false;
}

bool place_await(struct place *place, struct exchange *exchange, int milliseconds) {
    bool has_rung = exchange_await(exchange, place->doorbell.fd, milliseconds);
    if (has_rung)
        doorbell_answer(place->doorbell);
    return has_rung;
}
