#include "engine/request.h"

#include "text/reply.h"

#include <stdlib.h>

/* A token that has not been read yet. */
struct pending {
    struct sample_result result;
    size_t text_end;
    float *logits;
};

struct request {
    struct sequence sequence; /* first, so that a pointer to it is one to the request */
    struct engine *engine;
    bool ignores_eos, keeps_logits;
    struct reply *reply;

    struct pending *pending;
    size_t n_pending, pending_capacity, n_read;
    struct buf text; /* of the pending tokens */
    isotile_finish finish;
    isotile_error failure; /* follows the pending tokens */

    struct buf shown_text; /* what the last output points to */
    float *shown_logits;
};

isotile_sampling request_default_sampling(const struct model_config *config) {
    const struct sampling_defaults *defaults = &config->sampling;
    return (isotile_sampling){.temperature = (float)defaults->temperature,
                              .top_k = (int32_t)defaults->top_k,
                              .top_p = (float)defaults->top_p,
                              .min_p = (float)defaults->min_p,
                              .repetition_penalty = (float)defaults->repetition_penalty,
                              .presence_penalty = (float)defaults->presence_penalty,
                              .frequency_penalty = (float)defaults->frequency_penalty};
}

static bool is_among(int32_t token, const int32_t *tokens, size_t n_tokens) {
    for (size_t i = 0; i < n_tokens; i++)
        if (tokens[i] == token)
            return true;
    return false;
}

static bool is_end_token(const struct engine *engine, int32_t token) {
    const struct model_config *config = &engine->model->config;
    size_t n_named;
    const int32_t *named = tokenizer_end_tokens(engine->tokenizer, &n_named);
    return is_among(token, config->end_tokens, config->n_end_tokens) ||
           is_among(token, named, n_named);
}

static void add_text(struct request *request, int32_t token) {
    bool is_end = !request->ignores_eos && is_end_token(request->engine, token);
    if (!is_end && reply_add(request->reply, token, &request->text)) {
        request->finish = ISOTILE_FINISH_STOP;
    } else if (is_end || request->sequence.n_tokens == request->sequence.most_tokens) {
        request->finish = is_end ? ISOTILE_FINISH_STOP : ISOTILE_FINISH_LENGTH;
        reply_finish(request->reply, &request->text);
    }
}

static isotile_status accept_token(struct request *request, size_t position,
                                   struct sample_result result, size_t output, isotile_error *err) {
    const struct engine *engine = request->engine;
    if (result.token == SAMPLE_FAILED)
        return engine_numeric_error(engine, position, err);
    sequence_append(&request->sequence, result.token);
    add_text(request, result.token);
    if (request->text.failed ||
        !ARRAY_RESERVE(request->pending, request->pending_capacity, request->n_pending + 1))
        return error_no_memory(err);

    float *logits = NULL;
    if (request->keeps_logits) {
        logits = malloc(engine->model->config.n_vocab * sizeof *logits);
        isotile_status status =
            logits ? runner_read_logits(engine->scheduler.runner, output, logits, err)
                   : error_no_memory(err);
        if (status != ISOTILE_OK) {
            free(logits);
            return status;
        }
    }
    request->pending[request->n_pending++] = (struct pending){result, request->text.size, logits};
    return ISOTILE_OK;
}

static bool deliver(struct sequence *sequence, size_t position, struct sample_result result,
                    size_t output) {
    struct request *request = (struct request *)sequence;
    if (accept_token(request, position, result, output, &request->failure) == ISOTILE_OK)
        return request->finish == ISOTILE_FINISH_NONE;
    request->finish = ISOTILE_FINISH_NONE;
    return false;
}

static isotile_status prepare(struct request *request, const int32_t *prompt, size_t n_prompt,
                              const isotile_sampling *sampling, isotile_error *err) {
    const struct engine *engine = request->engine;
    const struct model_config *config = &engine->model->config;
    size_t context = engine->budget.context;
    if (n_prompt >= context)
        return error_set(err, ISOTILE_ERR_CONTEXT,
                         "the prompt has %zu tokens but the context holds %zu, reply included; "
                         "shorten it or %s",
                         n_prompt, context,
                         context < config->longest_context ? "raise --context"
                                                           : "use a model with a longer context");
    size_t n_reply =
        min_size(sampling->max_tokens ? sampling->max_tokens : context, context - n_prompt);
    struct sequence *sequence = &request->sequence;
    TRY(sequence_init(sequence, prompt, n_prompt, n_prompt + n_reply, config->n_vocab, err));
    TRY(sequence_set_sampling(sequence, sampling, config->n_vocab, err));
    sequence->deliver = deliver;
    sequence->settings.seed = sampling->seed;
    if (!sampling->has_seed) {
        /* 53 bits survive any program that reads JSON numbers as doubles. */
        randombytes_buf(&sequence->settings.seed, sizeof sequence->settings.seed);
        sequence->settings.seed >>= 11;
    }
    request->ignores_eos = sampling->ignore_eos;
    request->keeps_logits = sampling->keep_logits;
    return reply_create(engine->tokenizer, prompt, n_prompt, sampling->stop, sampling->n_stop,
                        &request->reply, err);
}

isotile_status request_open(struct engine *engine, const int32_t *prompt, size_t n_prompt,
                            const isotile_sampling *sampling, struct request **out,
                            isotile_error *err) {
    *out = NULL;
    struct request *request = calloc(1, sizeof *request);
    if (!request)
        return error_no_memory(err);
    request->engine = engine;
    isotile_status status = prepare(request, prompt, n_prompt, sampling, err);
    if (status != ISOTILE_OK) {
        request_close(request);
        return status;
    }
    scheduler_add(&engine->scheduler, &request->sequence);
    *out = request;
    return ISOTILE_OK;
}

void request_close(struct request *request) {
    if (!request)
        return;
    scheduler_remove(&request->engine->scheduler, &request->sequence);
    for (size_t i = request->n_read; i < request->n_pending; i++)
        free(request->pending[i].logits);
    free(request->pending);
    free(request->shown_logits);
    buf_free(&request->shown_text);
    buf_free(&request->text);
    reply_destroy(request->reply);
    sequence_free(&request->sequence);
    free(request);
}

static isotile_status wait_for_token(struct request *request, isotile_error *err) {
    if (request->n_read < request->n_pending)
        return ISOTILE_OK;
    request->n_read = request->n_pending = 0;
    buf_truncate(&request->text, 0);
    while (request->n_pending == 0 && request->sequence.is_queued)
        TRY(engine_step(request->engine, NULL, err));
    if (request->n_pending > 0)
        return ISOTILE_OK;
    if (request->failure.status != ISOTILE_OK)
        return error_set(err, request->failure.status, "%s", request->failure.message);
    return error_set(err, ISOTILE_ERR_INVALID, "the reply has ended; it has no further token");
}

isotile_status request_next(struct request *request, isotile_output *output, isotile_error *err) {
    TRY(wait_for_token(request, err));
    const struct pending *next = &request->pending[request->n_read];
    size_t text_start = request->n_read > 0 ? next[-1].text_end : 0;
    size_t n_bytes = next->text_end - text_start;
    buf_truncate(&request->shown_text, 0);
    buf_append(&request->shown_text, n_bytes ? request->text.data + text_start : "", n_bytes);
    if (request->shown_text.failed)
        return error_no_memory(err);
    free(request->shown_logits);
    request->shown_logits = next->logits;
    bool is_newest = ++request->n_read == request->n_pending;
    *output = (isotile_output){.token = next->result.token,
                               .logprob = next->result.logprob,
                               .text = request->shown_text.data,
                               .n_bytes = n_bytes,
                               .logits = next->logits,
                               .finish = is_newest ? request->finish : ISOTILE_FINISH_NONE};
    return ISOTILE_OK;
}

const struct sequence *request_sequence(const struct request *request) {
    return &request->sequence;
}
