#include "serve/tokens.h"

#include "base/json_out.h"
#include "serve/dialect/translation.h"
#include "serve/logprobs.h"
#include "serve/prompts.h"

#include <stdlib.h>
#include <string.h>

static bool tokenize(const struct service *service, struct params *params, struct buf *out,
                     struct fault *fault) {
    struct token_prompt *prompt;
    size_t n_prompts;
    if (!prompts_read(service, params, &prompt, &n_prompts, fault))
        return false;
    json_out_count(out, "count", prompt->n_tokens);
    json_out_count(out, "max_model_len", service->info.context);
    json_out_tokens(out, "tokens", prompt->tokens, prompt->n_tokens);
    if (!params->return_token_strs) {
        json_out_raw(out, "token_strs", "null");
        return true;
    }
    json_out_begin(out, "token_strs", '[');
    for (size_t i = 0; i < prompt->n_tokens; i++)
        logprobs_write_token(out, NULL, service->tokenizer, prompt->tokens[i]);
    buf_putc(out, ']');
    return true;
}

static bool detokenize(const struct service *service, struct params *params, struct buf *out,
                       struct fault *fault) {
    const int32_t *tokens;
    if (!params_read_tokens(params, "tokens", params->tokens, service->info.n_vocab, &tokens,
                            fault))
        return false;
    char *text;
    size_t n_bytes;
    isotile_status status = isotile_detokenize(
        service->tokenizer, tokens, json_array_size(params->tokens), &text, &n_bytes, &fault->err);
    if (!fault_check(fault, status, "tokens"))
        return false;
    json_out_text(out, "prompt", text, n_bytes);
    isotile_free(text);
    return true;
}

bool tokens_answer(const struct service *service, enum endpoint endpoint, const struct body *body,
                   struct buf *out, struct buf *ignored, struct fault *fault) {
    struct params params;
    buf_putc(out, '{');
    bool is_answered =
        params_read(service, endpoint, body, &params, fault) &&
        (endpoint == ENDPOINT_TOKENIZE ? tokenize : detokenize)(service, &params, out, fault);
    buf_putc(out, '}');
    buf_append(ignored, params.unknown.data, params.unknown.size);
    params_free(&params);
    return is_answered;
}

bool tokens_count(const struct service *service, const struct dialect *dialect,
                  const struct body *body, struct buf *out, struct buf *ignored,
                  struct fault *fault) {
    struct translation translation;
    struct params params = {0};
    struct token_prompt *prompt;
    bool is_translated = translation_make(dialect, body, true, &translation, fault);
    bool is_counted = is_translated &&
                      params_read(service, ENDPOINT_TOKENIZE, &translation.chat, &params, fault) &&
                      prompts_read(service, &params, &prompt, &(size_t){0}, fault);
    if (is_translated && !is_counted)
        translation_blame(&translation, fault);
    if (is_counted) {
        buf_putc(out, '{');
        if (dialect->count_object)
            json_out_string(out, "object", dialect->count_object);
        json_out_count(out, "input_tokens", prompt->n_tokens);
        buf_putc(out, '}');
        buf_append(ignored, params.unknown.data, params.unknown.size);
        translation_list_ignored(&translation, ignored);
    }
    params_free(&params);
    translation_free(&translation);
    return is_counted;
}

bool tokens_describe(const struct service *service, struct buf *out, struct fault *fault) {
    const char *source = service->options.chat.template_source;
    char *text;
    if (!fault_check(fault, isotile_describe_tokenizer(service->tokenizer, &text, &fault->err),
                     NULL))
        return false;
    json_t *json = json_parse_or_null(text, strlen(text));
    isotile_free(text);
    json_int_t context = (json_int_t)service->info.context;
    bool is_whole =
        (!source || json_object_set_new(json, "chat_template", json_string(source)) == 0) &&
        json_object_set_new(json, "model_max_length", json_integer(context)) == 0;
    text = is_whole ? json_to_text(json, JSON_COMPACT) : NULL;
    json_decref(json);
    if (!text)
        return fault_no_memory(fault);
    buf_puts(out, text);
    free(text);
    return true;
}
