#include "serve/embedding.h"

#include "base/json_out.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_INPUTS = 2048 /* as OpenAI's */
};

struct input {
    isotile_tokens tokens;
    isotile_request *request;
};

struct embedding {
    struct service *service;
    struct body body;
    struct params params;
    isotile_embedding_options options;
    bool is_base64;
    struct doorbell doorbell;
    struct input *inputs;
    size_t n_inputs, n_opened, n_written;
    struct usage usage;
    struct service_edition edition;
};

/* ---- The request ---- */

static bool read_text(struct embedding *embedding, const json_t *text, isotile_tokens *tokens,
                      struct fault *fault) {
    struct params *params = &embedding->params;
    const struct service *service = embedding->service;
    const char *bytes = json_string_value(text);
    size_t n_bytes = json_string_length(text);
    int32_t *ids;
    if (n_bytes == 0)
        return true;
    isotile_status status =
        params->add_special_tokens
            ? isotile_embedding_tokenize(service->engine, bytes, n_bytes, &ids, &tokens->n_ids,
                                         &fault->err)
            : isotile_tokenize(service->tokenizer, bytes, n_bytes, ISOTILE_PARSE_SPECIAL, &ids,
                               &tokens->n_ids, &fault->err);
    if (!fault_check(fault, status, "input"))
        return false;
    if (ids)
        tokens->ids = (const void *)arena_copy(&params->arena, ids, tokens->n_ids * sizeof *ids);
    isotile_free(ids);
    return tokens->ids || tokens->n_ids == 0 || fault_no_memory(fault);
}

static bool read_input(struct embedding *embedding, const json_t *value, isotile_tokens *tokens,
                       struct fault *fault) {
    const isotile_engine_info *info = &embedding->service->info;
    if (!json_is_string(value) && !json_is_array(value))
        return fault_invalid(fault, "input",
                             "`input` must be a string, an array of token ids, or an array of "
                             "either; images and audio are not supported");
    tokens->n_ids = json_array_size(value);
    if (json_is_string(value) ? !read_text(embedding, value, tokens, fault)
                              : !params_read_tokens(&embedding->params, "input", value,
                                                    info->n_vocab, &tokens->ids, fault))
        return false;
    if (tokens->n_ids == 0)
        return fault_invalid(fault, "input", "the input is empty; there is nothing to embed");
    if (tokens->n_ids > info->context)
        return fault_set(fault, HTTP_BAD_REQUEST, "input", "context_length_exceeded",
                         "the input has %zu tokens, but this model's maximum context length is %zu "
                         "tokens; split it",
                         tokens->n_ids, (size_t)info->context);
    embedding->usage.n_prompt += tokens->n_ids;
    return true;
}

static bool read_inputs(struct embedding *embedding, struct fault *fault) {
    const json_t *value = embedding->params.prompt;
    if (!value)
        return fault_set(fault, HTTP_BAD_REQUEST, "input", "missing_required_parameter",
                         "the request has no `input`");
    bool is_list = json_array_size(value) > 0 && !json_is_number(json_array_get(value, 0));
    size_t n = is_list ? json_array_size(value) : 1;
    if (n > MAX_INPUTS)
        return fault_invalid(fault, "input",
                             "a request can have %d inputs, not %zu; send them in parts",
                             MAX_INPUTS, n);
    if (!(embedding->inputs = arena_array(&embedding->params.arena, n, sizeof *embedding->inputs)))
        return fault_no_memory(fault);
    for (size_t i = 0; i < n; i++) {
        if (read_input(embedding, is_list ? json_array_get(value, i) : value,
                       &embedding->inputs[i].tokens, fault))
            continue;
        if (is_list)
            error_prefix(&fault->err, "input[%zu]", i);
        return false;
    }
    embedding->n_inputs = n;
    return true;
}

static bool read_options(struct embedding *embedding, struct fault *fault) {
    const struct params *params = &embedding->params;
    const struct service *service = embedding->service;
    const json_t *format = json_member(params->json, "encoding_format");
    const json_t *normalize = json_member(params->json, "normalize");
    const char *pooling = params->pooling ? params->pooling : service->options.pooling;
    embedding->is_base64 = json_is_word(format, "base64");
    if (format && !embedding->is_base64 && !json_is_word(format, "float"))
        return fault_invalid(fault, "encoding_format",
                             "`encoding_format` must be \"float\" or \"base64\"");
    if (!pooling && !service->info.pooling)
        return fault_set(
            fault, HTTP_BAD_REQUEST, "model", "unsupported_model",
            "\"%.200s\" is no embedding model; to pool its hidden states all the same, "
            "set `pooling`, or the server's --pooling, to last or mean",
            service->options.model_name);
    if (params->n_dimensions > service->info.width)
        return fault_invalid(fault, "dimensions", "`dimensions` can be at most %zu for this model",
                             (size_t)service->info.width);
    embedding->options =
        (isotile_embedding_options){.size = sizeof embedding->options,
                                    .pooling = pooling,
                                    .n_dimensions = params->n_dimensions,
                                    .cache_salt = params->sampling.cache_salt,
                                    .notify = completion_ring,
                                    .notify_user = &embedding->doorbell,
                                    .norm = !normalize                ? ISOTILE_NORM_OWN
                                            : json_is_true(normalize) ? ISOTILE_NORM_UNIT
                                                                      : ISOTILE_NORM_NONE};
    return true;
}

/* No more inputs are queued than could run, so that a long list shuts nobody out. */
static bool open_inputs(struct embedding *embedding, struct fault *fault) {
    const struct service *service = embedding->service;
    size_t end = min_size(embedding->n_inputs, embedding->n_written + service->info.max_streams);
    for (; embedding->n_opened < end; embedding->n_opened++) {
        struct input *input = &embedding->inputs[embedding->n_opened];
        isotile_status status =
            isotile_embedding_open(service->engine, input->tokens.ids, input->tokens.n_ids,
                                   &embedding->options, &input->request, &fault->err);
        if (!fault_check(fault, status, status == ISOTILE_ERR_INVALID ? "pooling" : NULL))
            return false;
    }
    return true;
}

bool embedding_open(struct service *service, const struct body *body, struct doorbell doorbell,
                    struct embedding **out, struct buf *ignored, struct fault *fault) {
    struct embedding *embedding = calloc(1, sizeof *embedding);
    if (!embedding)
        return fault_no_memory(fault);
    *embedding = (struct embedding){service,
                                    {json_incref(body->json)},
                                    .doorbell = doorbell,
                                    .edition = service_edition(service)};
    struct params *params = &embedding->params;
    if (!params_read(service, ENDPOINT_EMBED, body, params, fault) ||
        !read_options(embedding, fault) || !read_inputs(embedding, fault) ||
        !open_inputs(embedding, fault)) {
        embedding_close(embedding);
        return false;
    }
    buf_append(ignored, params->unknown.data, params->unknown.size);
    *out = embedding;
    return true;
}

void embedding_close(struct embedding *embedding) {
    if (!embedding)
        return;
    for (size_t i = embedding->n_written; i < embedding->n_opened; i++) {
        metrics_count_finish(&embedding->service->metrics, ISOTILE_FINISH_NONE);
        isotile_request_close(embedding->inputs[i].request);
    }
    params_free(&embedding->params);
    body_free(&embedding->body);
    free(embedding);
}

struct usage embedding_usage(const struct embedding *embedding) {
    return embedding->usage;
}

/* ---- The reply ---- */

static void write_item(const struct embedding *embedding, const isotile_output *output,
                       struct buf *out) {
    if (embedding->n_written == 0)
        buf_puts(out, "{\"object\":\"list\",\"data\":[");
    json_out_begin(out, NULL, '{');
    json_out_string(out, "object", "embedding");
    json_out_count(out, "index", embedding->n_written);
    if (embedding->is_base64) {
        /* The floats' own bytes, which are little-endian on all that isotile runs on. */
        json_out_base64(out, "embedding", "", output->embedding,
                        output->n_dimensions * sizeof *output->embedding);
    } else {
        json_out_begin(out, "embedding", '[');
        for (size_t i = 0; i < output->n_dimensions; i++)
            json_out_real(out, NULL, output->embedding[i]);
        buf_putc(out, ']');
    }
    buf_putc(out, '}');
}

static void write_end(const struct embedding *embedding, struct buf *out) {
    buf_putc(out, ']');
    json_out_string(out, "model", embedding->service->options.model_name);
    json_out_string(out, "system_fingerprint", embedding->edition.fingerprint);
    json_out_begin(out, "usage", '{');
    json_out_count(out, "prompt_tokens", embedding->usage.n_prompt);
    json_out_count(out, "total_tokens", embedding->usage.n_prompt);
    buf_puts(out, "}}");
}

static bool take_next(struct embedding *embedding, struct buf *out, struct fault *fault) {
    const struct input *input = &embedding->inputs[embedding->n_written];
    struct metrics *metrics = &embedding->service->metrics;
    isotile_output output = {.size = sizeof output};
    if (!fault_check(fault, isotile_request_next(input->request, &output, &fault->err), NULL) ||
        !fault_check(fault, service_check_version(&embedding->edition, input->request, &fault->err),
                     NULL))
        return false;
    write_item(embedding, &output, out);
    metrics_count_finish(metrics, ISOTILE_FINISH_STOP);
    metrics_observe(metrics, MEASURE_WHOLE_TIME, output.seconds);
    metrics_observe(metrics, MEASURE_QUEUE_TIME, isotile_request_queue_seconds(input->request));
    metrics_observe(metrics, MEASURE_PROMPT_TOKENS, (double)input->tokens.n_ids);
    embedding->usage.n_cached += isotile_request_cached_tokens(input->request);
    isotile_request_close(input->request);
    embedding->n_written++;
    return open_inputs(embedding, fault);
}

enum completion_state embedding_poll(struct embedding *embedding, struct buf *out,
                                     struct fault *fault) {
    while (embedding->n_written < embedding->n_inputs) {
        if (isotile_request_wait(embedding->inputs[embedding->n_written].request, 0) ==
            ISOTILE_REQUEST_BUSY)
            return COMPLETION_BUSY;
        if (!take_next(embedding, out, fault))
            return COMPLETION_FAILED;
    }
    write_end(embedding, out);
    return out->failed && !fault_no_memory(fault) ? COMPLETION_FAILED : COMPLETION_DONE;
}
