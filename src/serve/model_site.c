/* What `isotile serve` answers. Its subject is a shelf. */
#include "base/json_out.h"
#include "serve/embed.h"
#include "serve/generate.h"
#include "serve/listing.h"
#include "serve/lookup.h"
#include "serve/prefill.h"
#include "serve/prometheus.h"
#include "serve/status.h"
#include "serve/tokens.h"
#include "serve/training.h"
#include "serve/turnstile.h"

#include <stdlib.h>
#include <string.h>

enum {
    LARGE_BODY_BYTES = 1 << 20
};

static enum MHD_Result answer_health(struct exchange *exchange) {
    buf_puts(&exchange->out, "{\"status\":\"ok\"}");
    return exchange_send_out(exchange, JSON_TYPE);
}

static enum MHD_Result answer_metrics(struct exchange *exchange) {
    listing_write_metrics(exchange->subject, &exchange->out);
    return exchange_send_out(exchange, PROMETHEUS_TYPE);
}

static enum MHD_Result send_models(struct exchange *exchange) {
    if (exchange_dialect(exchange) == &messages_dialect)
        messages_rewrite_models(&exchange->out);
    return exchange_send_out(exchange, JSON_TYPE);
}

static enum MHD_Result answer_models(struct exchange *exchange) {
    size_t model = 0, end = shelf_options(exchange->subject)->n_models;
    if (exchange->url_model.size) {
        if (!shelf_find(exchange->subject, exchange->url_model.data, &model, &exchange->fault))
            return exchange_send_fault(exchange);
        end = model + 1;
    }
    buf_puts(&exchange->out, "{\"object\":\"list\",\"data\":[");
    for (; model < end; model++)
        listing_write_model(exchange->subject, model, &exchange->out);
    buf_puts(&exchange->out, "]}");
    return send_models(exchange);
}

static enum MHD_Result answer_model(struct exchange *exchange) {
    const char *name = exchange->path + strlen(exchange->route->path) - 1;
    size_t model;
    if (!shelf_find(exchange->subject, name, &model, &exchange->fault))
        return exchange_send_fault(exchange);
    listing_write_model(exchange->subject, model, &exchange->out);
    return send_models(exchange);
}

static enum MHD_Result answer_tokenizer(struct exchange *exchange) {
    return lookup_by_name(exchange, NULL) &&
                   tokens_describe(exchange->hold.service, &exchange->out, &exchange->fault)
               ? exchange_send_out(exchange, JSON_TYPE)
               : exchange_send_fault(exchange);
}

static enum MHD_Result answer_status(struct exchange *exchange) {
    exchange->is_quiet = true;
    status_write(exchange->subject, &exchange->out);
    return exchange_send_out(exchange, JSON_TYPE);
}

/* Leaves the reply in `out`, or a generation as the exchange's work. */
static bool read_post(struct exchange *exchange) {
    enum endpoint endpoint = exchange->route->endpoint;
    const struct dialect *dialect = exchange->route->dialect;
    bool generates = endpoint == ENDPOINT_CHAT || endpoint == ENDPOINT_TEXT;
    const char *mode = generates ? exchange_header(exchange, RELAY_HEADER) : NULL;
    struct relay relay = {0};
    struct body body = {0};
    size_t at = 0;
    bool is_sound =
        (!mode || relay_read(mode, &exchange->body, &relay, &at, &exchange->fault)) &&
        body_parse(at ? exchange->body.data + at : exchange->body.data, exchange->body.size - at,
                   "the request's body", &body, &exchange->fault);
    exchange_drop_body(exchange);
    is_sound = is_sound && lookup_by_body(exchange, &body);
    struct service *service = exchange->hold.service;
    exchange->keep_alive_seconds = relay.keep_alive_seconds;
    exchange->is_quiet = relay.mode == RELAY_PLAN;
    if (is_sound && relay.mode == RELAY_PLAN)
        is_sound =
            completion_plan(service, endpoint, dialect, &body, &exchange->out, &exchange->fault);
    else if (is_sound && generates)
        is_sound = generate_open(exchange, endpoint, &body, &relay);
    else if (is_sound && endpoint == ENDPOINT_EMBED)
        is_sound = embed_answer(exchange, &body);
    else if (is_sound && dialect)
        is_sound = tokens_count(service, dialect, &body, &exchange->out, &exchange->ignored,
                                &exchange->fault);
    else if (is_sound)
        is_sound = tokens_answer(service, endpoint, &body, &exchange->out, &exchange->ignored,
                                 &exchange->fault);
    body_free(&body);
    relay_free(&relay);
    return is_sound;
}

/* A parsed body takes many times its size, and tokenizing it takes a core, so large ones go in
 * single file. */
static enum MHD_Result answer_post(struct exchange *exchange) {
    exchange->is_in_single_file = exchange->body.size > LARGE_BODY_BYTES;
    if (exchange->is_in_single_file)
        permits_take(&exchange->server->large_bodies);
    bool is_sound = read_post(exchange);
    exchange_leave_single_file(exchange);
    if (!is_sound)
        return exchange_send_fault(exchange);
    if (exchange->work)
        return generate_answer(exchange);
    return exchange_send_out(exchange, exchange->is_quiet ? PLAN_TYPE : JSON_TYPE);
}

static void finish(struct exchange *exchange, enum http_status status, struct buf *note) {
    generate_close(exchange, note);
    turnstile_leave(exchange);
    lookup_finish(exchange, note ? status : 0);
}

static const struct route routes[] = {
    {"POST", "/v1/chat/completions", answer_post, ENDPOINT_CHAT},
    {"POST", "/v1/completions", answer_post, ENDPOINT_TEXT},
    {"POST", "/v1/responses", answer_post, ENDPOINT_CHAT, .dialect = &responses_dialect},
    {"POST", "/v1/responses/input_tokens", answer_post, ENDPOINT_TOKENIZE,
     .dialect = &responses_dialect},
    {"POST", "/v1/messages", answer_post, ENDPOINT_CHAT, .dialect = &messages_dialect},
    {"POST", "/v1/messages/count_tokens", answer_post, ENDPOINT_TOKENIZE,
     .dialect = &messages_dialect},
    {"POST", "/v1/embeddings", answer_post, ENDPOINT_EMBED},
    {"GET", "/tokenizer_info", answer_tokenizer},
    {"POST", "/tokenize", answer_post, ENDPOINT_TOKENIZE},
    {"POST", "/detokenize", answer_post, ENDPOINT_DETOKENIZE},
    {"GET", "/v1/models", answer_models},
    {"GET", "/v1/models/*", answer_model},
    {"GET", "/health", answer_health, .is_public = true},
    {"GET", "/metrics", answer_metrics, .is_public = true},
    {"GET", STATUS_PATH, answer_status},
    {"POST", PREFILL_PATH, prefill_answer},
    {"POST", "/pause", training_pause, .needs_key = true},
    {"POST", "/resume", training_resume, .needs_key = true},
    {"GET", "/is_paused", training_is_paused, .needs_key = true},
    {"POST", "/update_weights", training_update, .needs_key = true, .takes_weights = true},
};

/* A connection has a socket, and a doorbell while it generates. */
const struct site model_site = {routes,
                                COUNT_OF(routes),
                                finish,
                                "loading its model",
                                1 + DOORBELL_FILES,
                                .takes_relays = true};
