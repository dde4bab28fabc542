/* The public functions on tokenizers and chat templates. */
#include "api/handles.h"

#include "base/saved_text.h"
#include "chat/effort.h"

#include <stdlib.h>

static isotile_status load(const struct gguf *gguf, const char *folder,
                           isotile_tokenizer *tokenizer, isotile_error *err) {
    if (gguf) {
        TRY(tokenizer_from_gguf(gguf, &tokenizer->text, err));
        return chat_template_from_gguf(gguf, &tokenizer->chat, err);
    }
    TRY(tokenizer_from_folder(folder, &tokenizer->text, err));
    return chat_template_from_folder(folder, &tokenizer->chat, err);
}

isotile_status api_load_tokenizer(const struct gguf *gguf, const char *folder,
                                  isotile_tokenizer **out, isotile_error *err) {
    isotile_tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (!tokenizer)
        return error_no_memory(err);
    pthread_mutex_init(&tokenizer->trie_lock, NULL);
    isotile_status status = load(gguf, folder, tokenizer, err);
    if (status == ISOTILE_OK)
        *out = tokenizer;
    else
        isotile_tokenizer_close(tokenizer);
    return status;
}

isotile_status isotile_tokenizer_open(const char *model, const isotile_hub_options *hub,
                                      isotile_tokenizer **tokenizer, isotile_error *err) {
    *tokenizer = NULL;
    char *path;
    TRY(api_locate(model, hub, false, &path, err));
    struct gguf *gguf = NULL;
    isotile_status status = path_is_folder(path) ? ISOTILE_OK : gguf_open(path, &gguf, err);
    if (status == ISOTILE_OK)
        status = api_load_tokenizer(gguf, path, tokenizer, err);
    gguf_close(gguf);
    free(path);
    return status;
}

void isotile_tokenizer_close(isotile_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    trie_destroy(tokenizer->trie);
    pthread_mutex_destroy(&tokenizer->trie_lock);
    tokenizer_destroy(tokenizer->text);
    chat_template_destroy(tokenizer->chat);
    free(tokenizer);
}

static isotile_status encode(const isotile_tokenizer *tokenizer, const char *text, size_t n_bytes,
                             const uint8_t *is_data, uint32_t flags, int32_t **tokens,
                             size_t *n_tokens, isotile_error *err) {
    struct token_list list = {0};
    isotile_status status =
        tokenizer_encode(tokenizer->text, n_bytes ? text : "", n_bytes, is_data, flags, &list, err);
    if (status != ISOTILE_OK) {
        free(list.ids);
        list = (struct token_list){0};
    }
    *tokens = list.ids;
    *n_tokens = list.n_ids;
    return status;
}

isotile_status isotile_tokenize(const isotile_tokenizer *tokenizer, const char *text,
                                size_t n_bytes, uint32_t flags, int32_t **tokens, size_t *n_tokens,
                                isotile_error *err) {
    *tokens = NULL;
    *n_tokens = 0;
    TRY(api_check_flags(flags, ISOTILE_ADD_SPECIAL | ISOTILE_PARSE_SPECIAL, err));
    return encode(tokenizer, text, n_bytes, NULL, flags, tokens, n_tokens, err);
}

static isotile_status hand_over(struct buf *buf, char **text, size_t *n_bytes, isotile_error *err) {
    if (n_bytes)
        *n_bytes = buf->size;
    *text = buf_take(buf);
    return *text ? ISOTILE_OK : error_no_memory(err);
}

isotile_status isotile_detokenize(const isotile_tokenizer *tokenizer, const int32_t *tokens,
                                  size_t n_tokens, char **text, size_t *n_bytes,
                                  isotile_error *err) {
    *text = NULL;
    struct buf decoded = {0};
    isotile_status status = tokenizer_decode(tokenizer->text, tokens, n_tokens, &decoded, err);
    if (status == ISOTILE_OK)
        status = hand_over(&decoded, text, n_bytes, err);
    buf_free(&decoded);
    return status;
}

const char *isotile_token_bytes(const isotile_tokenizer *tokenizer, int32_t token,
                                size_t *n_bytes) {
    const char *bytes = tokenizer_bytes(tokenizer->text, token, n_bytes);
    return *n_bytes ? bytes : "";
}

bool isotile_token_is_special(const isotile_tokenizer *tokenizer, int32_t token) {
    return tokenizer_is_control(tokenizer->text, token);
}

bool isotile_has_chat_template(const isotile_tokenizer *tokenizer) {
    return chat_template_exists(tokenizer->chat);
}

isotile_status isotile_render_chat(const isotile_tokenizer *tokenizer, const char *request_json,
                                   size_t request_bytes, const isotile_chat_options *given,
                                   char **text, size_t *n_bytes, int32_t **tokens, size_t *n_tokens,
                                   isotile_error *err) {
    if (text)
        *text = NULL;
    if (tokens)
        *tokens = NULL;
    isotile_chat_options options = {0};
    TRY(api_read_struct(&options, sizeof options, given, err));
    TRY(api_check_flags(options.flags, ISOTILE_DESCRIBE_TOOLS, err));
    json_t *request;
    size_t n_mark = saved_text_mark_bytes(request_json, request_bytes);
    TRY(json_parse(n_mark ? request_json + n_mark : request_json, request_bytes - n_mark,
                   "the chat request", &request, err));
    struct chat_prompt prompt = {0};
    isotile_status status = effort_set_default(&request, options.reasoning_effort, err);
    if (status == ISOTILE_OK)
        status =
            chat_render(tokenizer->chat, request, saved_text_skip_mark(options.template_source),
                        options.date, options.flags, &prompt, err);
    json_decref(request);
    if (status == ISOTILE_OK && tokens)
        status = encode(tokenizer, prompt.text.data, prompt.text.size,
                        (const uint8_t *)prompt.is_data.data, ISOTILE_PARSE_SPECIAL, tokens,
                        n_tokens, err);
    if (status == ISOTILE_OK && text)
        status = hand_over(&prompt.text, text, n_bytes, err);
    if (status != ISOTILE_OK && tokens) {
        free(*tokens);
        *tokens = NULL;
    }
    chat_prompt_free(&prompt);
    return status;
}
