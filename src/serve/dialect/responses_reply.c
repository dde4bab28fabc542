/* What /v1/responses answers: a response, its events, or an error. */
#include "base/json_out.h"
#include "serve/dialect/responses.h"
#include "serve/dialect/seal.h"
#include "serve/dialect/transcript.h"

#include <stdio.h>
#include <stdlib.h>

enum item_kind {
    ITEM_REASONING,
    ITEM_MESSAGE,
    ITEM_FUNCTION,
    ITEM_CUSTOM,
    ITEM_SEARCH
};

static const struct item {
    const char *type, *id_prefix;
    const char *key;       /* of its text */
    const char *stream;    /* in the types of the events about that; may be NULL */
    const char *part_type; /* NULL unless the text lies in a part */
} items[] = {
    [ITEM_REASONING] = {"reasoning", "rs", "text", "reasoning_text", "reasoning_text"},
    [ITEM_MESSAGE] = {"message", "msg", "text", "output_text", "output_text"},
    [ITEM_FUNCTION] = {"function_call", "fc", "arguments", "function_call_arguments"},
    [ITEM_CUSTOM] = {"custom_tool_call", "ctc", "input", "custom_tool_call_input"},
    [ITEM_SEARCH] = {"tool_search_call", "tsc", "arguments"},
};

static const json_t *tool_of(const struct transcript *t) {
    return t->block.name.size ? json_object_get(t->translation->tools, t->block.name.data) : NULL;
}

static enum item_kind kind_of(const struct transcript *t) {
    if (t->block.kind != BLOCK_CALL)
        return t->block.kind == BLOCK_THOUGHT ? ITEM_REASONING : ITEM_MESSAGE;
    for (enum item_kind kind = ITEM_CUSTOM; kind <= ITEM_SEARCH; kind++)
        if (json_is_word(json_member(tool_of(t), "type"), items[kind].type))
            return kind;
    return ITEM_FUNCTION;
}

static void write_json(struct buf *out, const char *key, const json_t *value) {
    char *text = json_to_text(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII);
    json_out_raw(out, key, text ? text : "null");
    out->failed |= !text;
    free(text);
}

/* `fallback` is the JSON for a member that the object lacks; with NULL, that is left out. */
static void copy_member(struct buf *out, const json_t *object, const char *key,
                        const char *fallback) {
    if (json_member(object, key))
        write_json(out, key, json_member(object, key));
    else if (fallback)
        json_out_raw(out, key, fallback);
}

/* ---- Items ---- */

static void write_item_id(const struct transcript *t, const char *key, struct buf *out) {
    json_out_key(out, key);
    buf_printf(out, "\"%s_%s%zu\"", items[kind_of(t)].id_prefix, t->id, t->n_blocks);
}

/* All that the block has so far. */
static void write_text(const struct transcript *t, struct buf *out) {
    const struct block *block = &t->block;
    enum item_kind kind = kind_of(t);
    if (kind == ITEM_CUSTOM) {
        responses_write_input(out, items[kind].key, &block->text, 0);
    } else if (kind == ITEM_SEARCH) {
        json_t *arguments;
        out->failed |= json_parse(block->text.data, block->text.size, "", &arguments, NULL) ==
                       ISOTILE_ERR_MEMORY;
        arguments = arguments ? arguments : json_object();
        write_json(out, items[kind].key, arguments);
        json_decref(arguments);
    } else {
        json_out_text(out, items[kind].key, block->text.data, block->text.size);
    }
    if (kind == ITEM_MESSAGE)
        json_out_array(out, "logprobs", &block->logprobs);
}

static void write_part(const struct transcript *t, const char *key, struct buf *out) {
    json_out_begin(out, key, '{');
    json_out_string(out, "type", items[kind_of(t)].part_type);
    write_text(t, out);
    if (kind_of(t) == ITEM_MESSAGE)
        json_out_raw(out, "annotations", "[]");
    buf_putc(out, '}');
}

static void write_call(const struct transcript *t, struct buf *out) {
    json_out_string(out, "call_id", t->block.call_id.data);
    if (kind_of(t) == ITEM_SEARCH)
        json_out_string(out, "execution", "client");
    else
        copy_member(out, tool_of(t), "name", NULL);
    copy_member(out, tool_of(t), "namespace", NULL);
    write_text(t, out);
}

static void write_item(const struct transcript *t, const char *key, bool is_finished,
                       struct buf *out) {
    enum item_kind kind = kind_of(t);
    json_out_begin(out, key, '{');
    write_item_id(t, "id", out);
    json_out_string(out, "type", items[kind].type);
    json_out_string(out, "status",
                    !is_finished      ? "in_progress"
                    : t->block.is_cut ? "incomplete"
                                      : "completed");
    if (kind == ITEM_MESSAGE)
        json_out_string(out, "role", "assistant");
    if (kind == ITEM_REASONING)
        json_out_raw(out, "summary", "[]");
    if (kind == ITEM_REASONING && is_finished && t->translation->seals_thoughts)
        seal_write(out, "encrypted_content", &t->block.text);
    if (items[kind].part_type) {
        json_out_begin(out, "content", '[');
        if (is_finished)
            write_part(t, NULL, out);
        buf_putc(out, ']');
    } else {
        write_call(t, out);
    }
    buf_putc(out, '}');
}

static void write_block(const struct transcript *t, struct buf *out) {
    write_item(t, NULL, true, out);
}

/* ---- The response ---- */

static const char *status_of(const struct transcript *t) {
    return t->finish == ISOTILE_FINISH_NONE     ? "in_progress"
           : t->finish == ISOTILE_FINISH_LENGTH ? "incomplete"
                                                : "completed";
}

/* A response's functions have two members that a request's may lack. */
static void write_tools(const struct transcript *t, struct buf *out) {
    const json_t *tools = json_member(t->translation->request, "tools");
    json_out_begin(out, "tools", '[');
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_copy_members(json_array_get(tools, i));
        json_t *defaults = json_pack("{snsb}", "parameters", "strict", false);
        if (json_is_word(json_member(tool, "type"), "function"))
            out->failed |= !json_add_missing(tool, defaults);
        write_json(out, NULL, tool);
        json_decref(defaults);
        json_decref(tool);
    }
    buf_putc(out, ']');
}

static void write_settings(const struct transcript *t, struct buf *out) {
    static const char *const echoed[][2] = {{"instructions", "null"},
                                            {"max_output_tokens", "null"},
                                            {"metadata", "{}"},
                                            {"parallel_tool_calls", "true"},
                                            {"reasoning", "null"},
                                            {"text", "{\"format\":{\"type\":\"text\"}}"},
                                            {"tool_choice", "\"auto\""},
                                            {"truncation", "\"disabled\""},
                                            {"top_logprobs"},
                                            {"prompt_cache_key"},
                                            {"safety_identifier"},
                                            {"user"}};
    for (size_t i = 0; i < COUNT_OF(echoed); i++)
        copy_member(out, t->translation->request, echoed[i][0], echoed[i][1]);
    write_tools(t, out);
    buf_printf(out, ",\"temperature\":%g,\"top_p\":%g", (double)t->params->sampling.temperature,
               (double)t->params->sampling.top_p);
    buf_puts(out, ",\"store\":false,\"background\":false,\"previous_response_id\":null");
}

static void write_usage(const struct transcript *t, struct buf *out) {
    json_out_begin(out, "usage", '{');
    json_out_count(out, "total_tokens", t->prompt->n_tokens + t->n_tokens);
    json_out_count(out, "output_tokens", t->n_tokens);
    json_out_begin(out, "output_tokens_details", '{');
    json_out_count(out, "reasoning_tokens", t->n_thought_tokens);
    buf_putc(out, '}');
    json_out_count(out, "input_tokens", t->prompt->n_tokens);
    json_out_begin(out, "input_tokens_details", '{');
    json_out_count(out, "cache_write_tokens", 0);
    json_out_count(out, "cached_tokens", t->n_cached);
    buf_puts(out, "}}");
}

static void write_reply(const struct transcript *t, struct buf *out) {
    buf_printf(out, "{\"id\":\"resp_%s\",\"object\":\"response\"", t->id);
    json_out_integer(out, "created_at", t->created);
    json_out_string(out, "model", t->service->options.model_name);
    json_out_string(out, "status", status_of(t));
    json_out_raw(out, "error", "null");
    json_out_raw(out, "incomplete_details",
                 t->finish == ISOTILE_FINISH_LENGTH ? "{\"reason\":\"max_output_tokens\"}"
                                                    : "null");
    json_out_array(out, "output", &t->blocks);
    write_settings(t, out);
    transcript_write_extras(t, out);
    if (t->finish != ISOTILE_FINISH_NONE)
        write_usage(t, out);
    buf_putc(out, '}');
}

/* ---- Events ---- */

/* `step` may be NULL. */
static struct buf *begin_event(struct transcript *t, const char *subject, const char *step) {
    char type[64];
    snprintf(type, sizeof type, "response.%s%s%s", subject, step ? "." : "", step ? step : "");
    struct buf *out = transcript_begin_event(t, type);
    json_out_count(out, "sequence_number", t->n_events);
    return out;
}

static void tell_response(struct transcript *t, const char *status) {
    json_out_key(begin_event(t, status, NULL), "response");
    write_reply(t, &t->events);
    transcript_end_event(t);
}

static void tell_start(struct transcript *t) {
    tell_response(t, "created");
    tell_response(t, "in_progress");
}

static void tell_end(struct transcript *t) {
    tell_response(t, status_of(t));
}

static void tell_item(struct transcript *t, bool is_finished) {
    struct buf *out = begin_event(t, "output_item", is_finished ? "done" : "added");
    json_out_count(out, "output_index", t->n_blocks);
    write_item(t, "item", is_finished, out);
    transcript_end_event(t);
}

static struct buf *begin_inner_event(struct transcript *t, const char *subject, const char *step) {
    struct buf *out = begin_event(t, subject, step);
    write_item_id(t, "item_id", out);
    json_out_count(out, "output_index", t->n_blocks);
    if (items[kind_of(t)].part_type)
        json_out_count(out, "content_index", 0);
    return out;
}

static void tell_part(struct transcript *t, const char *step) {
    if (!items[kind_of(t)].part_type)
        return;
    write_part(t, "part", begin_inner_event(t, "content_part", step));
    transcript_end_event(t);
}

static void tell_block(struct transcript *t) {
    tell_item(t, false);
    tell_part(t, "added");
}

static void tell_delta(struct transcript *t, const char *text, size_t n_bytes) {
    enum item_kind kind = kind_of(t);
    if (!items[kind].stream)
        return;
    struct buf *out = begin_inner_event(t, items[kind].stream, "delta");
    if (kind == ITEM_CUSTOM)
        t->block.n_told = responses_write_input(out, "delta", &t->block.text, t->block.n_told);
    else
        json_out_text(out, "delta", text, n_bytes);
    if (kind == ITEM_MESSAGE)
        json_out_array(out, "logprobs", &t->logprobs.entries);
    transcript_end_event(t);
}

static void tell_block_end(struct transcript *t) {
    enum item_kind kind = kind_of(t);
    if (items[kind].stream) {
        struct buf *out = begin_inner_event(t, items[kind].stream, "done");
        if (kind == ITEM_FUNCTION)
            copy_member(out, tool_of(t), "name", NULL);
        write_text(t, out);
        transcript_end_event(t);
    }
    tell_part(t, "done");
    tell_item(t, true);
}

/* The schema has the error's members in the event, and OpenAI's clients look for them
 * in `error`. */
static void write_fault_event(struct buf *out, const struct fault *fault, size_t n_events) {
    json_out_string(out, "type", "error");
    json_out_count(out, "sequence_number", n_events);
    fault_write_cause(out, fault);
    fault_write(out, fault);
}

const struct dialect responses_dialect = {.translate = responses_translate,
                                          .write_block = write_block,
                                          .write_reply = write_reply,
                                          .tell_start = tell_start,
                                          .tell_block = tell_block,
                                          .tell_delta = tell_delta,
                                          .tell_block_end = tell_block_end,
                                          .tell_end = tell_end,
                                          .write_fault = fault_write,
                                          .write_fault_event = write_fault_event,
                                          .count_object = "response.input_tokens"};
