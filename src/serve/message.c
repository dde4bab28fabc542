#include "serve/message.h"

#include "base/json_out.h"

void message_init(struct message *message, const struct params *params,
                  const isotile_tokenizer *tokenizer, const struct token_prompt *prompt) {
    *message = (struct message){.is_streamed = params->stream};
    message->has_failed =
        isotile_reader_open(tokenizer, prompt->tokens, prompt->n_tokens, &params->sampling,
                            &message->reader, NULL) != ISOTILE_OK;
}

void message_free(struct message *message) {
    isotile_reader_close(message->reader);
    message->reader = NULL;
    buf_free(&message->content);
    buf_free(&message->thought);
    buf_free(&message->calls);
    buf_free(&message->arguments);
}

static void end_element(struct message *message) {
    if (message->calls.size == 0)
        return;
    json_out_move_text(&message->calls, "arguments", &message->arguments);
    buf_puts(&message->calls, "}}");
}

/* A call's first element has its id and name, and later ones only more of its arguments. */
static void begin_element(struct message *message, const isotile_piece *call) {
    struct buf *out = &message->calls;
    json_out_begin(out, NULL, '{');
    if (message->is_streamed)
        json_out_count(out, "index", message->n_calls - 1);
    if (call) {
        json_out_string(out, "id", call->call_id);
        json_out_string(out, "type", "function");
    }
    json_out_begin(out, "function", '{');
    if (call)
        json_out_text(out, "name", call->text, call->n_bytes);
}

static void add_piece(struct message *message, const isotile_piece *piece) {
    switch (piece->kind) {
    case ISOTILE_PIECE_THOUGHT:
        buf_append(&message->thought, piece->text, piece->n_bytes);
        message->n_thought_tokens += message->n_silent_tokens;
        break;
    case ISOTILE_PIECE_ANSWER:
        buf_append(&message->content, piece->text, piece->n_bytes);
        break;
    case ISOTILE_PIECE_CALL:
        end_element(message);
        message->n_calls++;
        begin_element(message, piece);
        break;
    case ISOTILE_PIECE_ARGUMENTS:
        if (message->calls.size == 0)
            begin_element(message, NULL);
        buf_append(&message->arguments, piece->text, piece->n_bytes);
        break;
    case ISOTILE_PIECE_CALL_END:
        message->n_whole_calls++;
        break;
    }
    message->n_silent_tokens = 0;
}

void message_add(struct message *message, const isotile_output *output) {
    message->n_silent_tokens++;
    if (!message->has_failed)
        message->has_failed = isotile_reader_add(message->reader, output, NULL) != ISOTILE_OK;
    for (isotile_piece piece = {sizeof piece};
         !message->has_failed && isotile_reader_next(message->reader, &piece);)
        add_piece(message, &piece);
    message->has_failed |= message->content.failed || message->thought.failed ||
                           message->calls.failed || message->arguments.failed;
}

bool message_has_news(const struct message *message) {
    return message->content.size || message->thought.size || message->calls.size ||
           message->has_failed;
}

bool message_is_calls(const struct message *message) {
    return message->n_calls > 0 && message->n_calls == message->n_whole_calls;
}

/* Clients know the thinking under two names. */
void message_move(struct message *message, bool is_first, struct buf *out) {
    json_out_begin(out, message->is_streamed ? "delta" : "message", '{');
    if (is_first)
        json_out_string(out, "role", "assistant");
    if (message->content.size || (is_first && message->n_calls == 0))
        json_out_move_text(out, "content", &message->content);
    else if (is_first)
        json_out_raw(out, "content", "null");
    if (message->thought.size) {
        json_out_text(out, "reasoning", message->thought.data, message->thought.size);
        json_out_move_text(out, "reasoning_content", &message->thought);
    }
    end_element(message);
    if (message->calls.size)
        json_out_move_array(out, "tool_calls", &message->calls);
    if (!message->is_streamed)
        json_out_raw(out, "refusal", "null");
    buf_putc(out, '}');
    out->failed |= message->has_failed;
}
