#include "serve/lookup.h"

enum {
    SPARE_PLACES = 64 /* beyond --max-queue, for the requests that will run at once */
};

/* Others may parse their large bodies meanwhile. */
static bool await_load(struct exchange *exchange, size_t model) {
    struct server *server = exchange->server;
    struct shelf *shelf = exchange->subject;
    struct model_report report;
    shelf_report(shelf, model, &report);
    struct doorbell doorbell;
    if (report.n_waiting >= server->options.max_queue + SPARE_PLACES || !doorbell_open(&doorbell))
        return fault_set(&exchange->fault, HTTP_TOO_MANY_REQUESTS, NULL, "queue_full",
                         "too many requests wait for this model to be loaded; try again later");
    if (exchange->is_in_single_file)
        permits_give(&server->large_bodies);
    struct fault failure = {0};
    shelf_await(shelf, model, &exchange->hold, doorbell, &failure);
    bool has_rung = false;
    while (!has_rung && exchange_await(exchange, doorbell.fd, -1))
        has_rung = doorbell_answer(doorbell);
    if (!has_rung)
        shelf_release(shelf, &exchange->hold);
    else if (failure.status)
        exchange->fault = failure;
    doorbell_close(doorbell);
    if (exchange->is_in_single_file)
        permits_take(&server->large_bodies);
    return exchange->hold.service;
}

static bool find_model(struct exchange *exchange, const char *name, size_t *model) {
    if (exchange->url_model.size)
        name = exchange->url_model.data;
    return shelf_find(exchange->subject, name, model, &exchange->fault);
}

static bool read_name(struct exchange *exchange, const struct body *body, const char **name) {
    const json_t *value = json_member(body->json, "model");
    *name = json_string_value(value);
    return !value || json_is_c_string(value) ||
           fault_invalid(&exchange->fault, "model", "`model` must be a string without NUL");
}

bool lookup_by_name(struct exchange *exchange, const char *name) {
    size_t model;
    return find_model(exchange, name, &model) &&
           (shelf_try(exchange->subject, model, &exchange->hold) || await_load(exchange, model));
}

bool lookup_by_body(struct exchange *exchange, const struct body *body) {
    const char *name;
    return read_name(exchange, body, &name) && lookup_by_name(exchange, name);
}

bool lookup_if_loaded(struct exchange *exchange, const struct body *body) {
    const char *name;
    size_t model;
    return read_name(exchange, body, &name) && find_model(exchange, name, &model) &&
           shelf_look(exchange->subject, model, &exchange->hold);
}

void lookup_finish(struct exchange *exchange, enum http_status status) {
    struct shelf *shelf = exchange->subject;
    size_t n_models = shelf_options(shelf)->n_models;
    if (status)
        shelf_count_reply(shelf,
                          exchange->hold.is_use || n_models == 1 ? exchange->hold.model : n_models,
                          status);
    if (exchange->hold.service)
        shelf_release(shelf, &exchange->hold);
}
