#include "serve/prompts.h"

#include <stdlib.h>
#include <string.h>

/* Moves a result of the library into the arena. */
static const void *keep(struct params *params, void *result, size_t n_bytes) {
    const void *kept = arena_copy(&params->arena, result ? result : "", n_bytes);
    isotile_free(result);
    return kept;
}

static bool keep_tokens(struct params *params, int32_t *tokens, struct token_prompt *prompt,
                        struct fault *fault) {
    prompt->tokens = keep(params, tokens, prompt->n_tokens * sizeof *tokens);
    return prompt->tokens || fault_no_memory(fault);
}

/* The chat layer's messages begin with the path of what is wrong. */
static const char *member_at_fault(const isotile_error *err) {
    static const char *const members[] = {"tools", "documents", "chat_template_kwargs",
                                          "reasoning_effort"};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (str_starts_with(err->message, members[i]))
            return members[i];
    return "messages";
}

static bool render(const struct service *service, struct params *params,
                   struct token_prompt *prompt, struct fault *fault) {
    if (json_is_array(json_member(params->json, "tools")) &&
        json_array_size(json_member(params->json, "tools")) == 0)
        json_object_del(params->json, "tools"); /* templates would take it for a chat with tools */
    if (prompt->tokens)
        return true;
    char *request = json_to_text(params->json, JSON_COMPACT), *text;
    if (!request)
        return fault_no_memory(fault);
    int32_t *tokens;
    isotile_status status =
        isotile_render_chat(service->tokenizer, request, strlen(request), &service->options.chat,
                            &text, &prompt->n_bytes, &tokens, &prompt->n_tokens, &fault->err);
    free(request);
    if (!fault_check(fault, status, member_at_fault(&fault->err)))
        return false;
    prompt->text = keep(params, text, prompt->n_bytes);
    return keep_tokens(params, tokens, prompt, fault) && (prompt->text || fault_no_memory(fault));
}

static bool read_prompt(const struct service *service, struct params *params, const json_t *value,
                        struct token_prompt *prompt, struct fault *fault) {
    if (json_is_string(value)) {
        uint32_t flags =
            ISOTILE_PARSE_SPECIAL | (params->add_special_tokens ? ISOTILE_ADD_SPECIAL : 0);
        int32_t *tokens;
        prompt->text = json_string_value(value);
        prompt->n_bytes = json_string_length(value);
        if (prompt->tokens)
            return true;
        isotile_status status = isotile_tokenize(service->tokenizer, prompt->text, prompt->n_bytes,
                                                 flags, &tokens, &prompt->n_tokens, &fault->err);
        return fault_check(fault, status, "prompt") && keep_tokens(params, tokens, prompt, fault);
    }
    if (params->endpoint == ENDPOINT_TOKENIZE)
        return fault_invalid(fault, "prompt", "`prompt` must be a string");
    if (!json_is_array(value))
        return fault_invalid(fault, "prompt",
                             "`prompt` must be a string, an array of token ids, or an array of "
                             "either; images and audio are not supported");
    prompt->n_tokens = json_array_size(value);
    if (!params_read_tokens(params, "prompt", value, service->info.n_vocab, &prompt->tokens, fault))
        return false;
    if (!params->echo)
        return true;
    char *text;
    isotile_status status = isotile_detokenize(service->tokenizer, prompt->tokens, prompt->n_tokens,
                                               &text, &prompt->n_bytes, &fault->err);
    if (!fault_check(fault, status, "prompt"))
        return false;
    prompt->text = keep(params, text, prompt->n_bytes);
    return prompt->text || fault_no_memory(fault);
}

/* The engine would refuse it too, but a later prompt of a list gets there after the reply began. */
static bool check_length(const struct service *service, const struct params *params,
                         const struct token_prompt *prompt, struct fault *fault) {
    const char *name = params->messages ? "messages" : "prompt";
    size_t context = service->info.context, n_tokens = prompt->n_tokens;
    if (params->endpoint == ENDPOINT_TOKENIZE)
        return true;
    if (n_tokens == 0)
        return fault_invalid(fault, name,
                             "the prompt is empty; the model needs a token to go on from");
    size_t most = context - !params->sampling.prompt_only;
    if (n_tokens <= most)
        return true;
    fault->n_prompt = n_tokens;
    fault->most_prompt = most;
    return fault_set(fault, HTTP_BAD_REQUEST, name, "context_length_exceeded",
                     "the prompt has %zu tokens, but this model's maximum context length is %zu "
                     "tokens, reply included; shorten it",
                     n_tokens, context);
}

bool prompts_read(const struct service *service, struct params *params, struct token_prompt **out,
                  size_t *n_prompts, struct fault *fault) {
    const json_t *value = params->prompt;
    const char *name = params->endpoint == ENDPOINT_CHAT ? "messages" : "prompt";
    if (!value && !params->messages)
        return fault_set(fault, HTTP_BAD_REQUEST, name, "missing_required_parameter",
                         "the request has no `%s`", name);
    if (value && params->messages)
        return fault_invalid(fault, name, "give `prompt` or `messages`, not both");
    bool is_list = params->endpoint == ENDPOINT_TEXT && json_array_size(value) > 0 &&
                   !json_is_number(json_array_get(value, 0));
    size_t n = is_list ? json_array_size(value) : 1;
    if (n * params->sampling.n_choices > MAX_SEQUENCES)
        return fault_invalid(fault, name,
                             "a request can ask for %d replies, not %zu; send the prompts in parts",
                             MAX_SEQUENCES, (size_t)(n * params->sampling.n_choices));
    struct token_prompt *prompts = arena_array(&params->arena, n, sizeof *prompts);
    if (!prompts)
        return fault_no_memory(fault);
    if (params->planned && params->n_planned != n)
        return fault_invalid(fault, name, "the relay has %zu prompts, and the request %zu",
                             params->n_planned, n);
    for (size_t i = 0; i < n; i++) {
        if (params->planned)
            prompts[i] = (struct token_prompt){params->planned[i].ids, params->planned[i].n_ids};
        bool is_read = params->messages ? render(service, params, prompts, fault)
                                        : read_prompt(service, params,
                                                      is_list ? json_array_get(value, i) : value,
                                                      &prompts[i], fault);
        if (is_read && check_length(service, params, &prompts[i], fault))
            continue;
        if (is_list)
            error_prefix(&fault->err, "prompt[%zu]", i);
        return false;
    }
    *out = prompts;
    *n_prompts = n;
    return true;
}
