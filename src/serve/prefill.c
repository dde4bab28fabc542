#include "serve/prefill.h"

#include "base/json_out.h"
#include "serve/completion.h"
#include "serve/lookup.h"
#include "serve/place.h"
#include "serve/turnstile.h"

static bool read_to_end(struct exchange *exchange, struct place *place, isotile_request *request) {
    struct fault *fault = &exchange->fault;
    for (isotile_request_state state;
         (state = isotile_request_wait(request, 0)) != ISOTILE_REQUEST_DONE;) {
        isotile_output output = {.size = sizeof output};
        if (state == ISOTILE_REQUEST_BUSY
                ? !place_await(place, exchange, -1)
                : !fault_check(fault, isotile_request_next(request, &output, &fault->err), NULL))
            return false;
    }
    return true;
}

/* Asking for one token has all full blocks computed. */
static bool store_prompt(struct exchange *exchange, struct place *place, isotile_tokens prompt,
                         const char *salt, isotile_stored *stored) {
    const struct service *service = exchange->hold.service;
    isotile_sampling sampling;
    isotile_sampling_init(service->engine, &sampling, sizeof sampling);
    sampling.max_tokens = 1;
    sampling.temperature = 0;
    sampling.cache_salt = salt;
    sampling.await_store = true;
    sampling.notify = completion_ring;
    sampling.notify_user = &place->doorbell;
    isotile_request *request;
    isotile_status status = isotile_request_open(service->engine, prompt.ids, prompt.n_ids,
                                                 &sampling, &request, &exchange->fault.err);
    bool is_done =
        fault_check(&exchange->fault, status, NULL) && read_to_end(exchange, place, request);
    if (is_done)
        isotile_request_get_stored(request, stored);
    isotile_request_close(request);
    return is_done;
}

static bool store_prompts(struct exchange *exchange, struct place *place, const struct plan *plan) {
    const struct service *service = exchange->hold.service;
    const char *namespace = service_edition(service).store_namespace;
    if (!namespace)
        return fault_set(&exchange->fault, HTTP_CONFLICT, NULL, "no_store",
                         "this server cannot prefill for others; start it with --kv-store");
    isotile_stored stored = {.size = sizeof stored};
    size_t n_blocks = 0;
    for (size_t p = 0; p < plan->n_prompts; p++) {
        if (plan->prompts[p].n_ids <= service->info.block_tokens)
            continue;
        if (!store_prompt(exchange, place, plan->prompts[p], plan->salt, &stored))
            return false;
        n_blocks += stored.n_blocks;
    }
    buf_putc(&exchange->out, '{');
    json_out_string(&exchange->out, "namespace", namespace);
    json_out_count(&exchange->out, "blocks", n_blocks);
    json_out_string(&exchange->out, "last_key", stored.last_key[0] ? stored.last_key : NULL);
    buf_putc(&exchange->out, '}');
    return true;
}

enum MHD_Result prefill_answer(struct exchange *exchange) {
    struct arena arena = {0};
    struct place place = {0};
    struct plan plan;
    bool is_sound =
        plan_parse(exchange->body.data, exchange->body.size, &arena, &plan, &exchange->fault);
    exchange_drop_body(exchange);
    is_sound = is_sound && lookup_by_name(exchange, NULL) && place_take(&place, exchange) &&
               turnstile_enter(exchange) && store_prompts(exchange, &place, &plan);
    turnstile_leave(exchange);
    place_free(&place, exchange);
    arena_free(&arena);
    return is_sound ? exchange_send_out(exchange, JSON_TYPE) : exchange_send_fault(exchange);
}
