#include "serve/training.h"

#include "base/json_out.h"
#include "serve/lookup.h"
#include "serve/turnstile.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MOST_JSON_BYTES = 1 << 20
};

static bool is_paused(const struct service *service) {
    return service->is_paused || isotile_engine_is_paused(service->engine);
}

/* Unloading the model would end a pause, or bring the old weights back. */
static void pin_if_needed(struct service *service) {
    isotile_engine_info info = {.size = sizeof info};
    pthread_mutex_lock(&service->pinning);
    bool is_busy = is_paused(service) || service->n_updates > 0;
    isotile_engine_get_info(service->engine, &info);
    service->is_pinned = is_busy || info.weights_version > 0;
    pthread_mutex_unlock(&service->pinning);
}

/* A model that is not loaded is not paused, and has had no update. */
static enum MHD_Result send_state(struct exchange *exchange, const char *status) {
    const struct service *service = exchange->hold.service;
    if (exchange->fault.status)
        return exchange_send_fault(exchange);
    struct service_edition edition =
        service ? service_edition(service) : (struct service_edition){0};
    struct buf *out = &exchange->out;
    buf_putc(out, '{');
    if (status)
        json_out_string(out, "status", status);
    json_out_raw(out, "is_paused", service && is_paused(service) ? "true" : "false");
    json_out_count(out, "weights_version", edition.version);
    json_out_string(out, "system_fingerprint", service ? edition.fingerprint : NULL);
    buf_putc(out, '}');
    return exchange_send_out(exchange, JSON_TYPE);
}

/* ---- Arguments ---- */

/* The body may be empty, or else an object with `model` and these members. */
static bool read_body(struct exchange *exchange, const char *const *known, struct body *body) {
    const struct buf *text = &exchange->body;
    if (text->size > MOST_JSON_BYTES)
        return fault_set(
            &exchange->fault, HTTP_TOO_LARGE, NULL, "request_too_large",
            "the request's body is no safetensors file, and JSON may have only %s here",
            human_size(MOST_JSON_BYTES).text);
    if (text->size &&
        !body_parse(text->data, text->size, "the request's body", body, &exchange->fault))
        return false;
    const char *name;
    json_t *value;
    json_object_foreach (body->json, name, value) {
        const char *const *each = known;
        while (*each && strcmp(name, *each) != 0)
            each++;
        if (!*each && strcmp(name, "model") != 0 && !json_is_null(value))
            return fault_invalid(&exchange->fault, NULL, "%s takes no member \"%.100s\"",
                                 exchange->route->path, name);
    }
    return true;
}

static const char *query(const struct exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, name);
}

/* From the body, or else from the URL. It is NULL if neither has it. */
static bool read_text(struct exchange *exchange, const struct body *body, const char *name,
                      const char **text) {
    const json_t *value = json_member(body->json, name);
    *text = value ? json_string_value(value) : query(exchange, name);
    return !value || json_is_c_string(value) ||
           fault_invalid(&exchange->fault, name, "`%s` must be a string without NUL", name);
}

/* ---- Pauses ---- */

static bool read_mode(struct exchange *exchange, const struct body *body,
                      isotile_pause_mode *mode) {
    static const char *const names[] = {[ISOTILE_PAUSE_ABORT] = "abort",
                                        [ISOTILE_PAUSE_WAIT] = "wait",
                                        [ISOTILE_PAUSE_KEEP] = "keep"};
    const char *name, *waits = query(exchange, "wait_for_inflight_requests"); /* as older vLLM */
    if (!read_text(exchange, body, "mode", &name))
        return false;
    if (!name)
        name =
            waits && (strcasecmp(waits, "true") == 0 || strcmp(waits, "1") == 0) ? "wait" : "abort";
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *mode = (isotile_pause_mode)i;
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return fault_invalid(&exchange->fault, "mode",
                         "`mode` must be abort, wait or keep, but is \"%.60s\"", name);
}

static void pause_service(struct exchange *exchange, isotile_pause_mode mode) {
    struct service *service = exchange->hold.service;
    struct fault *fault = &exchange->fault;
    service->is_paused = true;
    pin_if_needed(service);
    if (mode == ISOTILE_PAUSE_WAIT)
        turnstile_drain(exchange);
    if (service->is_paused && !fault->status)
        fault_check(fault, isotile_engine_pause(service->engine, mode, &fault->err), NULL);
    service->is_paused = isotile_engine_is_paused(service->engine);
    pin_if_needed(service);
}

enum MHD_Result training_pause(struct exchange *exchange) {
    struct body body = {0};
    isotile_pause_mode mode;
    if (read_body(exchange, (const char *[]){"mode", "clear_cache", NULL}, &body) &&
        read_mode(exchange, &body, &mode) && lookup_by_body(exchange, &body))
        pause_service(exchange, mode);
    body_free(&body);
    return send_state(exchange, "paused");
}

enum MHD_Result training_resume(struct exchange *exchange) {
    struct body body = {0};
    if (read_body(exchange, (const char *[]){NULL}, &body) && lookup_if_loaded(exchange, &body)) {
        struct service *service = exchange->hold.service;
        isotile_engine_resume(service->engine);
        service->is_paused = false;
        pin_if_needed(service);
    }
    body_free(&body);
    return send_state(exchange, "resumed");
}

enum MHD_Result training_is_paused(struct exchange *exchange) {
    lookup_if_loaded(exchange, &(struct body){0});
    return send_state(exchange, NULL);
}

/* ---- Updates ---- */

/* Such a file begins with a length of eight bytes, and JSON has no zero byte. */
static bool is_safetensors(const struct buf *body) {
    return body->size > 0 && memchr(body->data, 0, min_size(body->size, sizeof(uint64_t)));
}

static bool read_folder(struct exchange *exchange, const struct body *body, const char *name,
                        char **real) {
    const char *path;
    if (!read_text(exchange, body, name, &path))
        return false;
    if (path && strcmp(name, "lora") == 0 && strcmp(path, "none") == 0)
        return (*real = strdup(path)) || fault_no_memory(&exchange->fault);
    return !path || allowed_folders_resolve(exchange->server->options.weights_folders, path, name,
                                            real, &exchange->fault);
}

/* Whatever is wrong with the new weights is the client's fault. */
static void update_service(struct exchange *exchange, const isotile_update *update) {
    struct service *service = exchange->hold.service;
    struct fault *fault = &exchange->fault;
    service->n_updates++;
    pin_if_needed(service);
    if (turnstile_drain(exchange)) {
        isotile_status status = isotile_engine_update(service->engine, update, &fault->err);
        bool is_input = status == ISOTILE_ERR_NOT_FOUND || status == ISOTILE_ERR_NUMERIC;
        fault_check(fault, is_input ? ISOTILE_ERR_INVALID : status, NULL);
    }
    service->n_updates--;
    pin_if_needed(service);
}

enum MHD_Result training_update(struct exchange *exchange) {
    struct body body = {0};
    char *path = NULL, *lora = NULL;
    bool has_tensors = is_safetensors(&exchange->body);
    if ((has_tensors || read_body(exchange, (const char *[]){"path", "lora", NULL}, &body)) &&
        read_folder(exchange, &body, "path", &path) &&
        read_folder(exchange, &body, "lora", &lora) && lookup_by_body(exchange, &body))
        update_service(exchange,
                       &(isotile_update){sizeof(isotile_update), .model = path,
                                         .safetensors = has_tensors ? exchange->body.data : NULL,
                                         .safetensors_bytes = exchange->body.size, .lora = lora});
    exchange_drop_body(exchange);
    body_free(&body);
    free(path);
    free(lora);
    return send_state(exchange, "updated");
}
