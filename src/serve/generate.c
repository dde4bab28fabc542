#include "serve/generate.h"

#include "base/clock.h"
#include "serve/events.h"
#include "serve/place.h"
#include "serve/turnstile.h"

#include <stdlib.h>

struct generation {
    struct completion *completion;
    struct relay relay;
    struct place place;
};

static void trace_since(const struct exchange *exchange, const char *name, double start) {
    const struct service *service = exchange->hold.service;
    isotile_trace_add(service->engine, name, clock_seconds() - start);
}

bool generate_open(struct exchange *exchange, enum endpoint endpoint, const struct body *body,
                   struct relay *relay) {
    double start = clock_seconds();
    struct generation *own = exchange->work = calloc(1, sizeof *own);
    if (!own)
        return fault_no_memory(&exchange->fault);
    own->relay = *relay;
    *relay = (struct relay){0};
    if (!place_take(&own->place, exchange) || !turnstile_enter(exchange) ||
        !completion_open(exchange->hold.service, endpoint, exchange->route->dialect, body,
                         own->relay.mode ? &own->relay : NULL, own->place.doorbell,
                         &own->completion, &exchange->fault)) {
        place_leave(&own->place, exchange);
        return false;
    }
    trace_since(exchange, "tokenize", start);
    const struct buf *unknown = &completion_params(own->completion)->unknown;
    buf_append(&exchange->ignored, unknown->data, unknown->size);
    exchange->ignored.failed |= unknown->failed;
    return true;
}

void generate_close(struct exchange *exchange, struct buf *note) {
    struct generation *own = exchange->work;
    if (!own)
        return;
    if (own->completion && note) {
        struct usage usage = completion_usage(own->completion);
        buf_printf(note, " prompt=%zu cached=%zu generated=%zu", usage.n_prompt, usage.n_cached,
                   usage.n_generated);
    }
    completion_close(own->completion);
    place_free(&own->place, exchange);
    relay_free(&own->relay);
    free(own);
}

/* The place is free before the client has the reply, so that its next request finds it free, and a
 * slow reader of a finished reply keeps nobody out. */
static bool poll_completion(struct exchange *exchange) {
    struct generation *own = exchange->work;
    double start = clock_seconds();
    enum completion_state state =
        completion_poll(own->completion, &exchange->out, &exchange->fault);
    exchange->n_events = completion_count_events(own->completion);
    if (state != COMPLETION_BUSY || completion_has_opened_all(own->completion))
        turnstile_leave(exchange);
    if (state == COMPLETION_DONE)
        place_leave(&own->place, exchange);
    trace_since(exchange, "respond", start);
    return state == COMPLETION_BUSY;
}

static bool await(struct exchange *exchange, int milliseconds) {
    struct generation *own = exchange->work;
    return place_await(&own->place, exchange, milliseconds) ? poll_completion(exchange)
                                                            : !exchange->fault.status;
}

enum MHD_Result generate_answer(struct exchange *exchange) {
    const struct generation *own = exchange->work;
    bool goes_on = poll_completion(exchange);
    if (!exchange->fault.status && completion_params(own->completion)->stream)
        return events_send(exchange, await, goes_on);
    while (goes_on)
        goes_on = await(exchange, -1);
    return exchange->fault.status ? exchange_send_fault(exchange)
                                  : exchange_send_out(exchange, JSON_TYPE);
}
