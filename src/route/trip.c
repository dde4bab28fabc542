#include "route/trip.h"

#include "base/clock.h"
#include "route/call.h"
#include "route/journal.h"
#include "serve/events.h"
#include "serve/prefill.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RETRY_MILLISECONDS = 100,
    MOST_PLANS = 4,
    USAGE_BYTES = 128 /* from its cached tokens to the end of a reply, at most */
};

struct trip {
    struct call call;
    struct arena arena;
    struct buf plan_text, envelope; /* the second is followed by the client's body */
    struct plan plan;
    struct demand demand;
    struct journal journal;
    size_t block_tokens, n_runs;
    size_t n_handed_tokens; /* that a prefiller has stored, until the handoff is judged */
    bool has_missed_handoff;
    char replica[URL_BYTES], prefiller[URL_BYTES]; /* the last, for the log */
};

static struct link_request request_with(const struct trip *trip, const char *relay,
                                        const struct buf *body) {
    return (struct link_request){.path = trip->call.exchange->route->path,
                                 .relay = relay,
                                 .body = body->size ? body->data : "",
                                 .n_bytes = body->size};
}

struct relay_header {
    char text[48];
};

static struct relay_header header_for(const struct trip *trip, size_t n_envelope_bytes) {
    struct relay_header header;
    snprintf(header.text, sizeof header.text, "run %zu %.0f", n_envelope_bytes,
             trip->call.cluster->options.stall_seconds / 3 * 1000);
    return header;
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
    uint64_t planner = call->claim.member->number;
    call_free(call);
    if (!plan_parse(trip->plan_text.data, trip->plan_text.size, &trip->arena, &trip->plan, fault)) {
        if (fault->status == HTTP_BAD_REQUEST) /* which is the replica's fault, not the client's */
            fault->status = HTTP_BAD_GATEWAY;
        return false;
    }
    *call = (struct call){call->exchange,
                          call->cluster,
                          {ROLE_REPLICA, &trip->demand, trip->plan.identity, .planner = planner,
                           .may_hand_off = true}};
    if (!journal_init(&trip->journal, trip->plan.n_prompts * trip->plan.n_choices))
        return fault_no_memory(fault);
    return weigh(trip);
}

/* ---- The handoff ---- */

/* 0 unless the reply says that all blocks are there. */
static size_t stored_tokens(const struct trip *trip, const struct buf *reply) {
    size_t n_needed = 0;
    for (size_t p = 0; p < trip->plan.n_prompts; p++)
        n_needed += (max_size(1, trip->plan.prompts[p].n_ids) - 1) / trip->block_tokens;
    json_t *json = json_parse_or_null(reply->data, reply->size);
    bool has_all =
        json_is_word(json_member(json, "namespace"), trip->call.claim.handoff_namespace) &&
        json_integer_value(json_member(json, "blocks")) >= (json_int_t)n_needed;
    json_decref(json);
    return has_all ? n_needed * trip->block_tokens : 0;
}

/* Whatever comes of it, the replica computes what it does not find. */
static void hand_off(struct trip *trip) {
    struct cluster *cluster = trip->call.cluster;
    struct call call = {
        trip->call.exchange,
        cluster,
        {ROLE_PREFILLER, &trip->demand, .store_namespace = trip->call.claim.handoff_namespace}};
    struct relay_header header = header_for(trip, trip->plan_text.size);
    struct link_request request = request_with(trip, header.text, &trip->plan_text);
    request.path = PREFILL_PATH;
    request.timeout_seconds = cluster->options.prefill_seconds;
    claim_take(&call.claim, cluster, &call.wish);
    if (call.claim.member) {
        memcpy(trip->prefiller, call.claim.member->address.url, URL_BYTES);
        if (call_ask(&call, request, false))
            trip->n_handed_tokens = stored_tokens(trip, &call.claim.link->received);
    }
    trip->has_missed_handoff = trip->n_handed_tokens == 0 && !call.exchange->fault.status;
    cluster->tallies[TALLY_HANDOFF_FALLBACKS] += trip->has_missed_handoff;
    call_free(&call);
    trip->call.wish.may_hand_off = false;
}

/* Only this shows that the two have the same store. */
static void judge_handoff(struct trip *trip, size_t n_cached) {
    if (trip->n_handed_tokens == 0)
        return;
    trip->has_missed_handoff = n_cached < trip->n_handed_tokens / 2;
    trip->call.cluster
        ->tallies[trip->has_missed_handoff ? TALLY_HANDOFF_FALLBACKS : TALLY_HANDOFFS]++;
    trip->n_handed_tokens = 0;
}

static size_t cached_in_stream(const struct trip *trip) {
    size_t n_cached = 0;
    for (size_t p = 0; p < trip->plan.n_prompts; p++)
        n_cached += trip->journal.progress[p * trip->plan.n_choices].n_cached;
    return n_cached;
}

/* A whole reply ends with its usage. Quotes within its strings are escaped. */
static size_t cached_in_reply(const struct buf *reply) {
    static const char *const keys[] = {"\"cached_tokens\":", "\"cache_read_input_tokens\":"};
    size_t n_bytes = min_size(reply->size, USAGE_BYTES);
    for (size_t i = 0; n_bytes > 0 && i < COUNT_OF(keys); i++) {
        const char *key = strstr(reply->data + reply->size - n_bytes, keys[i]);
        if (key)
            return strtoull(key + strlen(keys[i]), NULL, 10);
    }
    return 0;
}

/* ---- Running ---- */

static bool ask_replica(struct trip *trip) {
    struct call *call = &trip->call;
    const struct buf *body = &call->exchange->body;
    buf_truncate(&trip->envelope, 0);
    relay_write_envelope(&trip->envelope, &trip->plan_text, trip->journal.progress,
                         call->patient_until > 0 ? trip->journal.n_choices : 0);
    struct relay_header header = header_for(trip, trip->envelope.size);
    buf_append(&trip->envelope, body->data, body->size);
    if (trip->envelope.failed)
        return fault_no_memory(&call->exchange->fault);
    memcpy(trip->replica, call->claim.member->address.url, URL_BYTES);
    bool is_answered =
        call_ask(call, request_with(trip, header.text, &trip->envelope), trip->plan.is_streamed);
    call->cluster->tallies[TALLY_FAILOVERS] += is_answered && trip->n_runs > 0;
    trip->n_runs++;
    return is_answered;
}

/* Returns whether a replica has answered. If none has, a stream that has begun may try again. */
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

static bool begin_resuming(struct trip *trip, bool counts) {
    struct call *call = &trip->call;
    call->patient_until = clock_seconds() + call->cluster->options.resume_seconds;
    call->wish.may_hand_off = false;
    call->wish.planner = 0;
    call_fail(call, counts);
    return weigh(trip);
}

static bool try_resuming(struct trip *trip, int milliseconds) {
    struct call *call = &trip->call;
    bool is_answered = dispatch(trip);
    if (is_answered && call->claim.link->status != HTTP_OK) {
        error_write(&call->cause, ISOTILE_ERR_NETWORK, "it would not resume, with status %ld",
                    call->claim.link->status);
        call_fail(call, true);
    } else if (!is_answered && !call->exchange->fault.status) {
        exchange_await(call->exchange, -1, min_i32(milliseconds, RETRY_MILLISECONDS));
    }
    return !call->exchange->fault.status;
}

/* The end of the HTTP reply is usually there too, and reading it keeps the connection. */
static void conclude(struct trip *trip) {
    struct claim *claim = &trip->call.claim;
    struct demand whole;
    judge_handoff(trip, cached_in_stream(trip));
    if (demand_init(&whole, &trip->plan, trip->journal.progress, trip->block_tokens,
                    &trip->call.cluster->key, &trip->arena))
        claim_remember(claim, &whole);
    link_wait(claim->link, 1);
    claim_release(claim);
}

static bool await_events(struct exchange *exchange, int milliseconds) {
    struct trip *trip = exchange->work;
    struct call *call = &trip->call;
    if (!call->claim.member)
        return try_resuming(trip, milliseconds);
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
    exchange->n_events = trip->journal.progress->n_chunks;
    if (state == JOURNAL_REFUSED)
        (void)fault_invalid(&exchange->fault, NULL, "%s", call->cause.message);
    if (state == JOURNAL_COMPLETE || state == JOURNAL_REFUSED)
        conclude(trip);
    if (state == JOURNAL_COMPLETE || exchange->fault.status || exchange->out.failed)
        return false;
    return (state == JOURNAL_OPEN && is_alive) || begin_resuming(trip, state != JOURNAL_STOPPED);
}

static void free_trip(struct trip *trip) {
    call_free(&trip->call);
    journal_free(&trip->journal);
    buf_free(&trip->plan_text);
    buf_free(&trip->envelope);
    arena_free(&trip->arena);
}

/* Returns whether a replica has answered, if only by refusing to make a plan. Weights that are
 * replaced while the request waits need a new plan. */
static bool set_out(struct trip *trip, struct exchange *exchange) {
    struct call *call = &trip->call;
    for (size_t n_plans = 1;; n_plans++) {
        *trip = (struct trip){{exchange, exchange->subject}};
        if (!call_ask_any(call, request_with(trip, "plan", &exchange->body)))
            return false;
        if (call->claim.link->status != HTTP_OK || (take_plan(trip) && dispatch(trip)))
            return true;
        if (!call->is_outdated || exchange->fault.status != HTTP_UNAVAILABLE ||
            n_plans == MOST_PLANS)
            return false;
        exchange->fault = (struct fault){0};
        free_trip(trip);
    }
}

enum MHD_Result trip_answer(struct exchange *exchange) {
    struct trip *trip = exchange->work = calloc(1, sizeof *trip);
    if (!trip) {
        (void)fault_no_memory(&exchange->fault);
        return exchange_send_fault(exchange);
    }
    struct call *call = &trip->call;
    if (!set_out(trip, exchange))
        return exchange_send_fault(exchange);
    const struct link *link = call->claim.link;
    if (link->status == HTTP_OK && !trip->plan.is_streamed)
        judge_handoff(trip, cached_in_reply(&link->received));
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
                             (status == HTTP_TOO_MANY_REQUESTS && trip->call.patient_until > 0));
    if (note && trip->prefiller[0])
        buf_printf(note, " prefiller=%s%s", trip->prefiller,
                   trip->has_missed_handoff ? " (in vain)" : "");
    if (note && trip->n_runs > 0)
        buf_printf(note, " replica=%s", trip->replica);
    if (note && trip->n_runs > 1)
        buf_printf(note, " runs=%zu", trip->n_runs);
    free_trip(trip);
    free(trip);
}
