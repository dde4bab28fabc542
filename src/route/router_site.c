#include "route/router_site.h"

#include "route/call.h"
#include "route/report.h"
#include "route/trip.h"
#include "serve/prometheus.h"

#include <stdlib.h>
#include <string.h>

/* For what any replica can answer. Of the client's path, only a model's name goes on, escaped. */
static enum MHD_Result answer_by_any(struct exchange *exchange) {
    const char *own = exchange->route->path;
    size_t n_fixed = strcspn(own, "*");
    char *name = curl_easy_escape(NULL, own[n_fixed] ? exchange->path + n_fixed : "", 0);
    char *path = name ? str_format("%.*s%s", (int)n_fixed, own, name) : NULL;
    struct link_request request = {.path = path,
                                   .n_bytes = exchange->body.size,
                                   .is_anthropics =
                                       exchange_dialect(exchange) == &messages_dialect};
    if (strcmp(exchange->route->method, "POST") == 0)
        request.body = request.n_bytes ? exchange->body.data : "";
    struct call call = {exchange, exchange->subject,
                        .is_long = exchange->route->endpoint == ENDPOINT_EMBED};
    bool is_answered = path ? call_ask_any(&call, request) : fault_no_memory(&exchange->fault);
    enum MHD_Result result = is_answered ? call_pass_on(&call) : exchange_send_fault(exchange);
    call_free(&call);
    free(path);
    curl_free(name);
    return result;
}

static enum MHD_Result answer_health(struct exchange *exchange) {
    if (!cluster_is_ready(exchange->subject)) {
        (void)fault_set(&exchange->fault, HTTP_UNAVAILABLE, NULL, "no_replica",
                        "no replica is healthy");
        return exchange_send_fault(exchange);
    }
    buf_puts(&exchange->out, "{\"status\":\"ok\"}");
    return exchange_send_out(exchange, JSON_TYPE);
}

static enum MHD_Result answer_replicas(struct exchange *exchange) {
    report_members(exchange->subject, &exchange->out);
    return exchange_send_out(exchange, JSON_TYPE);
}

static enum MHD_Result answer_metrics(struct exchange *exchange) {
    report_metrics(exchange->subject, &exchange->out);
    return exchange_send_out(exchange, PROMETHEUS_TYPE);
}

static void finish(struct exchange *exchange, enum http_status status, struct buf *note) {
    struct cluster *cluster = exchange->subject;
    trip_close(exchange, note);
    pthread_mutex_lock(&cluster->lock);
    cluster->n_replies[status % N_HTTP_STATUSES]++;
    pthread_mutex_unlock(&cluster->lock);
}

static const struct route routes[] = {
    {"POST", "/v1/chat/completions", trip_answer},
    {"POST", "/v1/completions", trip_answer},
    {"POST", "/v1/responses", trip_answer, .dialect = &responses_dialect},
    {"POST", "/v1/responses/input_tokens", answer_by_any, .dialect = &responses_dialect},
    {"POST", "/v1/messages", trip_answer, .dialect = &messages_dialect},
    {"POST", "/v1/messages/count_tokens", answer_by_any, .dialect = &messages_dialect},
    {"POST", "/v1/embeddings", answer_by_any, ENDPOINT_EMBED},
    {"GET", "/tokenizer_info", answer_by_any},
    {"POST", "/tokenize", answer_by_any},
    {"POST", "/detokenize", answer_by_any},
    {"GET", "/v1/models", answer_by_any},
    {"GET", "/v1/models/*", answer_by_any},
    {"GET", "/replicas", answer_replicas},
    {"GET", "/health", answer_health, .is_public = true},
    {"GET", "/metrics", answer_metrics, .is_public = true},
};

/* A client's socket, and three descriptors for each of two links. */
const struct site router_site = {routes, COUNT_OF(routes), finish, "checking its replicas", 7};
