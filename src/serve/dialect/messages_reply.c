/* What /v1/messages answers: a message, its events, or an error. */
#include "base/json_out.h"
#include "serve/dialect/messages.h"
#include "serve/dialect/seal.h"
#include "serve/dialect/transcript.h"

static const struct {
    const char *type, *delta_type, *delta_key;
} kinds[] = {[BLOCK_THOUGHT] = {"thinking", "thinking_delta", "thinking"},
             [BLOCK_TEXT] = {"text", "text_delta", "text"},
             [BLOCK_CALL] = {"tool_use", "input_json_delta", "partial_json"}};

static bool is_hidden(const struct transcript *t) {
    return t->block.kind == BLOCK_THOUGHT && t->translation->hides_thoughts;
}

/* ---- The message ---- */

static void write_content(const struct transcript *t, const char *key, bool is_finished,
                          struct buf *out) {
    const struct block *block = &t->block;
    json_out_begin(out, key, '{');
    json_out_string(out, "type", kinds[block->kind].type);
    if (block->kind == BLOCK_CALL) {
        json_out_string(out, "id", block->call_id.data);
        json_out_text(out, "name", block->name.data, block->name.size);
        json_out_raw(out, "input",
                     is_finished && !block->is_cut && block->text.size ? block->text.data : "{}");
    } else {
        json_out_text(out, kinds[block->kind].delta_key, block->text.data,
                      is_hidden(t) ? 0 : block->text.size);
    }
    if (block->kind == BLOCK_THOUGHT && is_finished)
        seal_write(out, "signature", &block->text);
    else if (block->kind == BLOCK_THOUGHT)
        json_out_string(out, "signature", "");
    buf_putc(out, '}');
}

static void write_block(const struct transcript *t, struct buf *out) {
    write_content(t, NULL, true, out);
}

static const char *stop_reason(const struct transcript *t) {
    if (t->finish == ISOTILE_FINISH_NONE)
        return NULL;
    if (t->finish == ISOTILE_FINISH_LENGTH)
        return t->n_tokens < t->params->sampling.max_tokens ? "model_context_window_exceeded"
                                                            : "max_tokens";
    return t->stop ? "stop_sequence" : t->n_calls && !t->has_cut_call ? "tool_use" : "end_turn";
}

static void write_stop(const struct transcript *t, struct buf *out) {
    json_out_string(out, "stop_reason", stop_reason(t));
    json_out_string(out, "stop_sequence", t->stop);
}

/* The three counts of the input add up to the prompt. */
static void write_usage(const struct transcript *t, struct buf *out) {
    json_out_begin(out, "usage", '{');
    json_out_count(out, "output_tokens", t->n_tokens);
    json_out_begin(out, "output_tokens_details", '{');
    json_out_count(out, "thinking_tokens", t->n_thought_tokens);
    buf_putc(out, '}');
    json_out_count(out, "input_tokens", t->prompt->n_tokens - t->n_cached);
    json_out_count(out, "cache_creation_input_tokens", 0);
    json_out_count(out, "cache_read_input_tokens", t->n_cached);
    buf_putc(out, '}');
}

static void write_reply(const struct transcript *t, struct buf *out) {
    buf_printf(out, "{\"id\":\"msg_%s\",\"type\":\"message\",\"role\":\"assistant\"", t->id);
    json_out_string(out, "model", t->service->options.model_name);
    json_out_array(out, "content", &t->blocks);
    write_stop(t, out);
    transcript_write_extras(t, out);
    write_usage(t, out);
    buf_putc(out, '}');
}

/* ---- Events ---- */

static void tell_start(struct transcript *t) {
    struct buf *out = transcript_begin_event(t, "message_start");
    json_out_key(out, "message");
    write_reply(t, out);
    transcript_end_event(t);
}

static struct buf *begin_block_event(struct transcript *t, const char *type) {
    struct buf *out = transcript_begin_event(t, type);
    json_out_count(out, "index", t->n_blocks);
    return out;
}

static void tell_block(struct transcript *t) {
    write_content(t, "content_block", false, begin_block_event(t, "content_block_start"));
    transcript_end_event(t);
}

static struct buf *begin_delta(struct transcript *t, const char *type) {
    struct buf *out = begin_block_event(t, "content_block_delta");
    json_out_begin(out, "delta", '{');
    json_out_string(out, "type", type);
    return out;
}

static void end_delta(struct transcript *t) {
    buf_putc(&t->events, '}');
    transcript_end_event(t);
}

/* A hidden thought still has its deltas, by which a client sees progress and a router
 * its tokens. */
static void tell_delta(struct transcript *t, const char *text, size_t n_bytes) {
    json_out_text(begin_delta(t, kinds[t->block.kind].delta_type), kinds[t->block.kind].delta_key,
                  text, is_hidden(t) ? 0 : n_bytes);
    end_delta(t);
}

static void tell_block_end(struct transcript *t) {
    if (t->block.kind == BLOCK_THOUGHT) {
        seal_write(begin_delta(t, "signature_delta"), "signature", &t->block.text);
        end_delta(t);
    }
    begin_block_event(t, "content_block_stop");
    transcript_end_event(t);
}

static void tell_end(struct transcript *t) {
    struct buf *out = transcript_begin_event(t, "message_delta");
    json_out_begin(out, "delta", '{');
    write_stop(t, out);
    buf_putc(out, '}');
    transcript_write_extras(t, out);
    write_usage(t, out);
    transcript_end_event(t);
    transcript_begin_event(t, "message_stop");
    transcript_end_event(t);
}

/* ---- Errors ---- */

static const char *error_type(enum http_status status) {
    static const struct {
        enum http_status status;
        const char *type;
    } types[] = {
        {HTTP_UNAUTHORIZED, "authentication_error"},  {HTTP_FORBIDDEN, "permission_error"},
        {HTTP_NOT_FOUND, "not_found_error"},          {HTTP_TOO_LARGE, "request_too_large"},
        {HTTP_TOO_MANY_REQUESTS, "rate_limit_error"}, {HTTP_UNAVAILABLE, "overloaded_error"}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].status == status)
            return types[i].type;
    return status >= HTTP_SERVER_ERROR ? "api_error" : "invalid_request_error";
}

/* Clients know a full context only by Anthropic's words, and then shorten their history. */
static void write_fault(struct buf *out, const struct fault *fault) {
    json_out_string(out, "type", "error");
    json_out_begin(out, "error", '{');
    json_out_string(out, "type", error_type(fault->status));
    if (fault->n_prompt)
        buf_printf(out, ",\"message\":\"prompt is too long: %zu tokens > %zu maximum\"",
                   fault->n_prompt, fault->most_prompt);
    else
        json_out_string(out, "message", fault->err.message);
    buf_putc(out, '}');
}

static void write_fault_event(struct buf *out, const struct fault *fault, size_t n_events UNUSED) {
    write_fault(out, fault);
}

const struct dialect messages_dialect = {.translate = messages_translate,
                                         .write_block = write_block,
                                         .write_reply = write_reply,
                                         .tell_start = tell_start,
                                         .tell_block = tell_block,
                                         .tell_delta = tell_delta,
                                         .tell_block_end = tell_block_end,
                                         .tell_end = tell_end,
                                         .starts_with_usage = true,
                                         .write_fault = write_fault,
                                         .write_fault_event = write_fault_event};
