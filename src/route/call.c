#include "route/call.h"

#include "base/clock.h"

/* Between two looks at the server's health lies a millisecond for each call to it, so that a long
 * queue does not keep the router busy, but within these bounds. */
enum {
    LEAST_CHECK_MILLISECONDS = 50,
    MOST_CHECK_MILLISECONDS = 500
};

static bool refuse(struct call *call) {
    struct fault *fault = &call->exchange->fault;
    const char *cause = call->cause.status ? call->cause.message : NULL;
    if (call->n_attempts >= call->cluster->options.most_attempts)
        return fault_set(fault, HTTP_BAD_GATEWAY, NULL, "replica_failed",
                         "the request has failed on a replica %zu time%s, last because: %.800s",
                         call->n_attempts, call->n_attempts == 1 ? "" : "s", call->cause.message);
    if (call->was_full)
        return fault_set(fault, HTTP_TOO_MANY_REQUESTS, NULL, "queue_full",
                         "the queues of all replicas are full; try again later");
    return fault_set(fault, HTTP_UNAVAILABLE, NULL, "no_replica",
                     "no replica is healthy%s%.800s; the router's /replicas tells why",
                     cause ? ", and the last failed because: " : "", cause ? cause : "");
}

bool call_claim(struct call *call) {
    call->wish.shunned = (const uint64_t *)call->shunned.data;
    call->wish.n_shunned = call->shunned.size / sizeof(uint64_t);
    if (call->exchange->fault.status)
        return false;
    if (call->shunned.failed)
        return fault_no_memory(&call->exchange->fault);
    if (call->n_attempts >= call->cluster->options.most_attempts)
        return refuse(call);
    if (claim_take(&call->claim, call->cluster, &call->wish))
        return true;
    buf_truncate(&call->shunned, 0);
    return clock_seconds() < call->patient_until ? false : refuse(call);
}

void call_fail(struct call *call, bool counts) {
    uint64_t number = call->claim.member->number;
    call->n_attempts += counts;
    call->wish.suspect = number;
    if (!counts) {
        buf_append(&call->shunned, &number, sizeof number);
        claim_refund(&call->claim);
    }
    claim_release(&call->claim);
}

static void wait_for_news(struct call *call, int milliseconds) {
    size_t n_calls = min_size(claim_count_peers(&call->claim), MOST_CHECK_MILLISECONDS);
    milliseconds = min_i32(milliseconds, (int)max_size(n_calls, LEAST_CHECK_MILLISECONDS));
    int client = call->has_next_request ? -1 : exchange_socket(call->exchange);
    call->has_next_request |= link_wait_beside(call->claim.link, client, milliseconds);
}

/* Only a stream is told that the server is still there, so only its silence means anything. */
static bool await(struct call *call, int milliseconds, bool minds_silence) {
    struct link *link = call->claim.link;
    size_t n_heard = link->n_heard_bytes;
    double start = clock_seconds();
    wait_for_news(call, milliseconds);
    bool is_excused =
        link->n_heard_bytes > n_heard || (!link->status && claim_is_shut_out(&call->claim));
    call->silent_seconds = is_excused ? 0 : call->silent_seconds + clock_seconds() - start;
    if (exchange_await(call->exchange, -1, 0) || call->exchange->fault.status)
        return false;
    const char *cause = NULL;
    if (link->is_done)
        cause =
            link->result == CURLE_OK ? "its reply ended early" : curl_easy_strerror(link->result);
    else if (claim_is_void(&call->claim))
        cause = "it went down";
    else if (minds_silence && call->silent_seconds > call->cluster->options.stall_seconds)
        cause = "it has been silent for --stall-timeout";
    if (cause)
        error_write(&call->cause, ISOTILE_ERR_NETWORK, "%s", cause);
    return !cause;
}

bool call_await(struct call *call, int milliseconds) {
    return await(call, milliseconds, true);
}

/* A status that says nothing of the request. A prefiller's is never the client's business. */
static bool is_turned_away(const struct call *call, long status) {
    return status == HTTP_UNAVAILABLE || status == HTTP_TOO_MANY_REQUESTS ||
           status == HTTP_CONFLICT || status == HTTP_UNAUTHORIZED ||
           (status != HTTP_OK && status < HTTP_BAD_REQUEST) ||
           (status != HTTP_OK && call->wish.role == ROLE_PREFILLER);
}

static void read_cause(struct call *call, const struct link *link) {
    json_t *json = json_parse_or_null(link->received.data, link->received.size);
    const char *message = json_string_value(json_member(json_member(json, "error"), "message"));
    error_write(&call->cause, ISOTILE_ERR_NETWORK, "status %ld%s%s", link->status,
                message ? ", " : "", message ? message : "");
    json_decref(json);
}

bool call_ask(struct call *call, struct link_request request, bool is_streamed) {
    struct link *link = call->claim.link;
    request.url = call->claim.member->address.url;
    request.key = call->cluster->options.key;
    if (call->wish.role == ROLE_REPLICA && call->exchange->url_model.size)
        request.model = call->exchange->url_model.data;
    if (claim_is_void(&call->claim)) {
        call_fail(call, false);
        return false;
    }
    link_start(link, &request);
    call->silent_seconds = 0;
    bool minds_silence =
        (is_streamed || !call->wish.demand) && !call->is_long && !call->claim.may_be_loading;
    while (!(is_streamed && link->status == HTTP_OK) &&
           await(call, MOST_CHECK_MILLISECONDS, minds_silence))
        continue;
    bool is_whole = link->is_done && link->result == CURLE_OK;
    bool is_answered = is_whole || (is_streamed && link->status == HTTP_OK);
    if (is_answered && !call->exchange->fault.status && link->status < HTTP_SERVER_ERROR &&
        !is_turned_away(call, link->status))
        return true;
    bool is_unreachable = link->is_done && link_is_unreachable(link);
    if (is_unreachable)
        claim_blame(&call->claim, call->cause.message);
    if (is_whole)
        read_cause(call, link);
    call->was_full |= link->status == HTTP_TOO_MANY_REQUESTS;
    call->is_outdated |= link->status == HTTP_CONFLICT;
    call_fail(call, !is_unreachable && !(is_whole && is_turned_away(call, link->status)));
    return false;
}

bool call_ask_any(struct call *call, struct link_request request) {
    while (call_claim(call))
        if (call_ask(call, request, false))
            return true;
    return false;
}

enum MHD_Result call_pass_on(struct call *call) {
    struct exchange *exchange = call->exchange;
    struct link *link = call->claim.link;
    enum http_status status = (enum http_status)link->status;
    buf_free(&exchange->out);
    exchange->out = link->received;
    link->received = (struct buf){0};
    buf_append(&exchange->ignored, link->ignored.data, link->ignored.size);
    claim_release(&call->claim);
    return exchange_send_json(exchange, status);
}

void call_free(struct call *call) {
    claim_release(&call->claim);
    buf_free(&call->shunned);
}
