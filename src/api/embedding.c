/* The public functions on embeddings. */
#include "api/handles.h"

#include "base/json_out.h"
#include "base/utf8.h"
#include "engine/request.h"

isotile_status isotile_embedding_tokenize(const isotile_engine *engine, const char *text,
                                          size_t n_bytes, int32_t **tokens, size_t *n_tokens,
                                          isotile_error *err) {
    const struct pooling *pooling = &engine->core->model->pooling;
    /* The tokenizer says what is wrong with text that is not UTF-8. */
    if (!pooling->is_chat || utf8_valid_length(text, n_bytes) != n_bytes)
        return isotile_tokenize(engine->tokenizer, text, n_bytes,
                                ISOTILE_ADD_SPECIAL | ISOTILE_PARSE_SPECIAL, tokens, n_tokens, err);
    struct buf chat = {0};
    buf_puts(&chat, "{\"messages\":[{\"role\":\"user\"");
    json_out_text(&chat, "content", n_bytes ? text : "", n_bytes);
    buf_printf(&chat, "}],\"add_generation_prompt\":%s}", pooling->begins_reply ? "true" : "false");
    *tokens = NULL;
    isotile_status status = chat.failed
                                ? error_no_memory(err)
                                : isotile_render_chat(engine->tokenizer, chat.data, chat.size, NULL,
                                                      NULL, NULL, tokens, n_tokens, err);
    buf_free(&chat);
    return status;
}

isotile_status isotile_embedding_open(isotile_engine *engine, const int32_t *tokens,
                                      size_t n_tokens, const isotile_embedding_options *given,
                                      isotile_request **out, isotile_error *err) {
    *out = NULL;
    isotile_embedding_options options = {0};
    TRY(api_read_struct(&options, sizeof options, given, err));
    struct request *request;
    TRY(request_open_embedding(engine->core, tokens, n_tokens, &options, &request, err));
    *out = (isotile_request *)request;
    return ISOTILE_OK;
}
