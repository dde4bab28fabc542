#include "serve/turnstile.h"

enum {
    LOOK_MILLISECONDS = 10,
    LOOKS_PER_MILLISECOND = 2 /* of all that wait, or else a long queue would take the cores */
};

bool turnstile_is_shut(const struct service *service) {
    return service->is_paused || service->n_updates > 0;
}

static bool rest(struct exchange *exchange, size_t n_waiting) {
    exchange_await(exchange, -1,
                   (int)max_size(LOOK_MILLISECONDS, n_waiting / LOOKS_PER_MILLISECOND));
    return !exchange->fault.status;
}

/* Others may parse their large bodies meanwhile. */
static bool await_opening(struct exchange *exchange) {
    const struct service *service = exchange->hold.service;
    if (exchange->is_in_single_file)
        permits_give(&exchange->server->large_bodies);
    while (turnstile_is_shut(service) && rest(exchange, service->n_places))
        continue;
    if (exchange->is_in_single_file)
        permits_take(&exchange->server->large_bodies);
    return !exchange->fault.status;
}

/* It counts itself before it looks, so that it or the one who shuts sees the other. */
bool turnstile_enter(struct exchange *exchange) {
    struct service *service = exchange->hold.service;
    do {
        service->n_inside++;
        if ((exchange->is_inside = !turnstile_is_shut(service)))
            return true;
        service->n_inside--;
    } while (await_opening(exchange));
    return false;
}

void turnstile_leave(struct exchange *exchange) {
    if (exchange->is_inside)
        exchange->hold.service->n_inside--;
    exchange->is_inside = false;
}

bool turnstile_drain(struct exchange *exchange) {
    const struct service *service = exchange->hold.service;
    while (service->n_inside > 0 && turnstile_is_shut(service) &&
           !isotile_engine_is_paused(service->engine))
        if (!rest(exchange, 1))
            return false;
    return true;
}
