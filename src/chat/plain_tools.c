#include "chat/plain_tools.h"

#include "base/buf.h"

#include <stdlib.h>
#include <string.h>

static void append_json(struct buf *out, const json_t *value) {
    char *text = json_to_text(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    buf_puts(out, text ? text : "");
    out->failed |= !text;
    free(text);
}

static void begin_paragraph(struct buf *out) {
    buf_puts(out, out->size ? "\n\n" : "");
}

static void append_content(struct buf *out, const json_t *message) {
    const json_t *content = json_object_get(message, "content");
    if (json_is_string(content))
        buf_append(out, json_string_value(content), json_string_length(content));
    else
        append_json(out, content);
}

static void append_tools(struct buf *out, const json_t *tools) {
    buf_puts(out, "You can call these tools:\n");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i), *function = json_member(tool, "function");
        append_json(out, function ? function : tool);
        buf_putc(out, '\n');
    }
    buf_puts(out, "\nTo call one, write:\n<tool_call>\n{\"name\": NAME, \"arguments\": {...}}\n"
                  "</tool_call>");
}

static void append_calls(struct buf *out, const json_t *calls) {
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i), *function = json_member(call, "function");
        buf_puts(out, out->size ? "\n<tool_call>\n{\"name\": " : "<tool_call>\n{\"name\": ");
        append_json(out, json_object_get(function ? function : call, "name"));
        buf_puts(out, ", \"arguments\": ");
        append_json(out, json_object_get(function ? function : call, "arguments"));
        buf_puts(out, "}\n</tool_call>");
    }
}

static bool is_result(const json_t *message) {
    return json_is_word(json_object_get(message, "role"), "tool");
}

/* Some templates insist that users and the assistant take turns, so results share one message. */
static void append_results(struct buf *out, json_t *messages, size_t first) {
    for (size_t i = first; is_result(json_array_get(messages, i));) {
        begin_paragraph(out);
        buf_puts(out, "<tool_response>\n");
        append_content(out, json_array_get(messages, i));
        buf_puts(out, "\n</tool_response>");
        if (i == first)
            i++;
        else
            json_array_remove(messages, i);
    }
}

/* The descriptions join the first message, since not every template allows a system message. */
static bool rewrite(json_t *messages, size_t index, const json_t *tools, json_t *user) {
    json_t *message = json_array_get(messages, index);
    if (index > 0 && !is_result(message) && !json_object_get(message, "tool_calls"))
        return true;
    struct buf text = {0};
    if (index == 0)
        append_tools(&text, tools);
    if (is_result(message)) {
        append_results(&text, messages, index);
        text.failed |= json_object_set(message, "role", user) != 0;
    } else {
        begin_paragraph(&text);
        append_content(&text, message);
        append_calls(&text, json_object_get(message, "tool_calls"));
    }
    bool is_done = !text.failed &&
                   json_object_set_new(message, "content", json_stringn(text.data, text.size)) == 0;
    buf_free(&text);
    return is_done;
}

isotile_status plain_tools_add(const char *source, json_t *variables, json_t *own_values,
                               isotile_error *err) {
    json_t *messages = json_object_get(variables, "messages");
    const json_t *tools = json_object_get(variables, "tools");
    if (json_array_size(tools) == 0 || strstr(source, "tools") || strstr(source, "tool_call"))
        return ISOTILE_OK;
    json_t *user = json_string("user");
    if (json_array_append_new(own_values, user) != 0)
        return error_no_memory(err);
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (!rewrite(messages, i, tools, user))
            return error_no_memory(err);
    return ISOTILE_OK;
}
