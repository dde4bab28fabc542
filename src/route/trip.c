#include "route/trip.h"

#include "route/call.h"
#include "route/journal.h"
#include "serve/events.h"
#include "serve/prefill.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct trip {
    struct call call;
    struct arena arena;
    struct buf plan_text, envelope; /* the second is followed by the client's body */
    struct plan plan;
    struct demand demand;
    struct journal journal;
    size_t block_tokens, n_runs;
    char replica[URL_BYTES], prefiller[URL_BYTES]; /* the last, for the log */
};

static struct link_request request_with(const struct trip *trip, const char *relay,
                                        const struct buf *body) {
    return (struct link_request){.path = trip->call.exchange->route->path,
                                 .relay = relay,
                                 .body = body->size ? body->data : "",
                                 .n_bytes = body->size};
}

/* With the replies so far, which the next replica has to compute too. */
static bool weigh(struct trip *trip) {
    return demand_init(&trip->demand, &trip->plan, trip->journal.progress, trip->block_tokens,
                       &trip->call.cluster->key, &trip->arena) ||
           fault_no_memory(&trip->call.exchange->fault);
}

static bool take_plan(struct trip *trip) {
    struct call *call = &trip->call;
    struct fault *fault = &call->exchange->fault;
    trip->plan_text = call->claim.link->received;
    call->claim.link->received = (struct buf){0};
    trip->block_tokens = call->claim.block_tokens;
    call_free(call);
    if (!plan_parse(trip->plan_text.data, trip->plan_text.size, &trip->arena, &trip->plan, fault)) {
        fault->status = HTTP_BAD_GATEWAY;
        return false;
    }
    *call = (struct call){call->exchange,
                          call->cluster,
                          {ROLE_REPLICA, &trip->demand, trip->plan.identity, .may_hand_off = true}};
    if (!journal_init(&trip->journal, trip->plan.n_prompts * trip->plan.n_choices))
        return fault_no_memory(fault);
    return weigh(trip);
}

/* ---- The handoff ---- */

static bool has_stored_all(const struct trip *trip, const struct buf *reply) {
    size_t n_needed = 0;
    for (size_t p = 0; p < trip->plan.n_prompts; p++)
        n_needed += (max_size(1, trip->plan.prompts[p].n_ids) - 1) / trip->block_tokens;
    json_t *json = json_loadb(reply->data, reply->size, 0, NULL);
    bool has_all =
        json_is_word(json_member(json, "namespace"), trip->call.claim.handoff_namespace) &&
        json_integer_value(json_member(json, "blocks")) >= (json_int_t)n_needed;
    json_decref(json);
    return has_all;
}

/* Whatever comes of it, the replica computes what it does not find. */
static void hand_off(struct trip *trip) {
    struct cluster *cluster = trip->call.cluster;
    struct call call = {
        trip->call.exchange,
        cluster,
        {ROLE_PREFILLER, &trip->demand, .store_namespace = trip->call.claim.handoff_namespace}};
    struct link_request request = request_with(trip, NULL, &trip->plan_text);
    request.path = PREFILL_PATH;
    bool has_worked = claim_take(&call.claim, cluster, &call.wish) &&
                      call_ask(&call, request, false) &&
                      has_stored_all(trip, &call.claim.link->received);
    if (has_worked)
        memcpy(trip->prefiller, call.claim.member->address.url, URL_BYTES);
    if (!call.exchange->fault.status)
        cluster->tallies[has_worked ? TALLY_HANDOFFS : TALLY_HANDOFF_FALLBACKS]++;
    call_free(&call);
    trip->call.wish.may_hand_off = false;
}

/* ---- Running ---- */

static bool ask_replica(struct trip *trip) {
    struct call *call = &trip->call;
    const struct buf *body = &call->exchange->body;
    buf_truncate(&trip->envelope, 0);
    relay_write_envelope(&trip->envelope, &trip->plan_text, trip->journal.progress,
                         call->is_patient ? trip->journal.n_choices : 0);
    char relay[32];
    snprintf(relay, sizeof relay, "run %zu", trip->envelope.size);
    buf_append(&trip->envelope, body->data, body->size);
    if (trip->envelope.failed)
        return fault_no_memory(&call->exchange->fault);
    memcpy(trip->replica, call->claim.member->address.url, URL_BYTES);
    call->cluster->tallies[TALLY_FAILOVERS] += trip->n_runs++ > 0;
    return call_ask(call, request_with(trip, relay, &trip->envelope), trip->plan.is_streamed);
}

/* Returns once a replica has answered, or with a fault. */
static bool dispatch(struct trip *trip) {
    struct call *call = &trip->call;
    while (call_claim(call)) {
        if (call->claim.handoff_namespace[0])
            hand_off(trip);
        if (!call->exchange->fault.status && ask_replica(trip))
            return true;
    }
    return false;
}

/* A replica that refuses what another has begun will not be the only one. */
static bool resume(struct trip *trip, bool counts) {
    struct call *call = &trip->call;
    call->is_patient = true;
    call->wish.may_hand_off = false;
    for (call_fail(call, counts); weigh(trip) && dispatch(trip); call_fail(call, true)) {
        if (call->claim.link->status == HTTP_OK)
            return true;
        error_write(&call->cause, ISOTILE_ERR_NETWORK, "it would not resume, with status %ld",
                    call->claim.link->status);
    }
    return false;
}

/* The end of the HTTP reply is usually there too, and reading it keeps the connection. */
static void conclude(struct trip *trip) {
    struct claim *claim = &trip->call.claim;
    struct demand whole;
    if (demand_init(&whole, &trip->plan, trip->journal.progress, trip->block_tokens,
                    &trip->call.cluster->key, &trip->arena))
        claim_remember(claim, &whole);
    link_wait(claim->link, 1);
    claim_release(claim);
}

static bool await_events(struct exchange *exchange, int milliseconds) {
    struct trip *trip = exchange->work;
    struct call *call = &trip->call;
    struct buf *received = &call->claim.link->received;
    size_t n_tokens = trip->journal.n_tokens, n_unread = received->size;
    enum journal_state state = journal_read(&trip->journal, received, &exchange->out, &call->cause);
    bool is_alive = true;
    if (state == JOURNAL_OPEN && received->size == n_unread) {
        is_alive = call_await(call, milliseconds);
        state = journal_read(&trip->journal, received, &exchange->out, &call->cause);
    }
    if (trip->journal.n_tokens > n_tokens)
        claim_settle(&call->claim);
    if (state == JOURNAL_COMPLETE)
        conclude(trip);
    if (state == JOURNAL_COMPLETE || exchange->fault.status || exchange->out.failed)
        return false;
    return (state == JOURNAL_OPEN && is_alive) || resume(trip, state != JOURNAL_STOPPED);
}

enum MHD_Result trip_answer(struct exchange *exchange) {
    struct trip *trip = exchange->work = calloc(1, sizeof *trip);
    if (!trip) {
        (void)fault_no_memory(&exchange->fault);
        return exchange_send_fault(exchange);
    }
    struct call *call = &trip->call;
    *call = (struct call){exchange, exchange->subject};
    if (!call_ask_any(call, request_with(trip, "plan", &exchange->body)))
        return exchange_send_fault(exchange);
    if (call->claim.link->status != HTTP_OK)
        return call_pass_on(call);
    if (!take_plan(trip) || !dispatch(trip))
        return exchange_send_fault(exchange);
    const struct link *link = call->claim.link;
    if (link->status != HTTP_OK || !trip->plan.is_streamed)
        return call_pass_on(call);
    buf_append(&exchange->ignored, link->ignored.data, link->ignored.size);
    return events_send(exchange, await_events, true);
}

void trip_close(struct exchange *exchange, struct buf *note) {
    struct trip *trip = exchange->work;
    if (!trip)
        return;
    enum http_status status = exchange->fault.status;
    trip->call.cluster->tallies[TALLY_LOST] +=
        trip->n_runs > 0 && (status >= HTTP_SERVER_ERROR ||
                             (status == HTTP_TOO_MANY_REQUESTS && trip->call.is_patient));
    if (note && trip->prefiller[0])
        buf_printf(note, " prefiller=%s", trip->prefiller);
    if (note && trip->n_runs > 0)
        buf_printf(note, " replica=%s", trip->replica);
    if (note && trip->n_runs > 1)
        buf_printf(note, " runs=%zu", trip->n_runs);
    call_free(&trip->call);
    journal_free(&trip->journal);
    buf_free(&trip->plan_text);
    buf_free(&trip->envelope);
    arena_free(&trip->arena);
    free(trip);
}
