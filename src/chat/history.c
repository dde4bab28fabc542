#include "chat/history.h"

#include "chat/signs.h"

#include <stdlib.h>
#include <string.h>

/* Each of these returns false if memory has run out. */

/* Replaces a member by its JSON text. */
static bool spell_out(json_t *object, const char *key) {
    char *text =
        json_to_text(json_object_get(object, key), JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    int status = json_object_set_new(object, key, json_string(text));
    free(text);
    return status == 0;
}

/* ---- Thoughts ---- */

/* The server gives a thought under two names, and clients send back either. */
static bool copy_thoughts(const char *source, json_t *messages) {
    static const char *const names[] = {"reasoning_content", "reasoning", "thinking"};
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        if (!signs_read_member(source, names[n]))
            continue;
        json_t *message;
        size_t i;
        json_array_foreach (messages, i, message) {
            json_t *thought = json_object_get(message, "reasoning_content");
            thought = json_string_length(thought) ? thought : json_object_get(message, "reasoning");
            if (json_string_length(thought) && !json_object_get(message, names[n]) &&
                json_object_set(message, names[n], thought) != 0)
                return false;
        }
    }
    return true;
}

/* ---- gpt-oss ---- */

/* Its template puts the text before a call where it would put the thought, and refuses both. */
static bool join_preamble(json_t *message) {
    const json_t *thought = json_object_get(message, "thinking");
    const json_t *content = json_object_get(message, "content");
    if (!json_string_length(thought) || !json_string_length(content))
        return true;
    json_t *both = json_pack("s%++%", json_string_value(thought), json_string_length(thought),
                             "\n\n", json_string_value(content), json_string_length(content));
    return json_object_set_new(message, "thinking", both) == 0 &&
           json_object_set_new(message, "content", json_string("")) == 0;
}

static bool is_result(const json_t *message) {
    return json_is_word(json_object_get(message, "role"), "tool");
}

/* The first of the results from `first` on whose id is not that of another call. */
static size_t find_result(const json_t *messages, size_t first, const json_t *call) {
    const json_t *id = json_object_get(call, "id");
    for (size_t i = first; is_result(json_array_get(messages, i)); i++) {
        const json_t *answered = json_object_get(json_array_get(messages, i), "tool_call_id");
        if (!id || !answered || json_equal(id, answered))
            return i;
    }
    return SIZE_MAX;
}

/* It prints only a turn's first call, and takes each result for that of the last call. So each call
 * becomes a turn, which its result follows. Those results leave `messages`. */
static bool append_calls(json_t *turns, json_t *messages, size_t index) {
    json_t *message = json_array_get(messages, index), *call;
    size_t i;
    json_array_foreach (json_object_get(message, "tool_calls"), i, call) {
        json_t *turn =
            i == 0 ? json_copy_members(message)
                   : json_pack("{sOss}", "role", json_object_get(message, "role"), "content", "");
        if (json_array_append_new(turns, turn) != 0 || !join_preamble(turn) ||
            json_object_set_new(turn, "tool_calls", json_pack("[O]", call)) != 0)
            return false;
        size_t result = find_result(messages, index + 1, call);
        if (result != SIZE_MAX &&
            (json_array_append(turns, json_array_get(messages, result)) != 0 ||
             json_array_remove(messages, result) != 0))
            return false;
    }
    return true;
}

static bool separate_calls(json_t *variables) {
    json_t *messages = json_object_get(variables, "messages"), *turns = json_array(), *message;
    size_t i;
    json_array_foreach (messages, i, message) {
        if (json_object_get(message, "tool_calls") ? !append_calls(turns, messages, i)
                                                   : json_array_append(turns, message) != 0) {
            json_decref(turns);
            return false;
        }
    }
    return json_object_set_new(variables, "messages", turns) == 0;
}

/* It joins a description, and the default of an `enum` or `oneOf`, to a string. */
static bool spell_out_tool(json_t *function) {
    json_t *property;
    const char *key;
    json_object_foreach (json_member(json_member(function, "parameters"), "properties"), key,
                         property) {
        const json_t *value = json_object_get(property, "default");
        if (!value || json_is_string(value) ||
            !(json_member(property, "enum") || json_member(property, "oneOf")))
            continue;
        if (!spell_out(property, "default"))
            return false;
    }
    return !function || json_member(function, "description") ||
           json_object_set_new(function, "description", json_string("")) == 0;
}

static bool spell_out_tools(json_t *variables) {
    json_t *tools = json_deep_copy(json_object_get(variables, "tools"));
    bool has_memory = json_object_set_new(variables, "tools", tools) == 0;
    for (size_t i = 0; has_memory && i < json_array_size(tools); i++)
        has_memory = spell_out_tool(json_member(json_array_get(tools, i), "function"));
    return has_memory;
}

/* ---- Gemma 4 ---- */

static bool is_gemma4(const char *source) {
    return strstr(source, "<|turn>model");
}

/* Its template fails on a result that is an object, or has neither a name nor a call's id. Results
 * come in the order of their calls. */
static bool fit_results(json_t *messages) {
    const json_t *calls = NULL;
    json_t *message;
    size_t i, n_results = 0;
    json_array_foreach (messages, i, message) {
        if (!is_result(message)) {
            calls = json_object_get(message, "tool_calls");
            n_results = 0;
            continue;
        }
        const json_t *call =
            json_array_get(calls, min_size(n_results++, json_array_size(calls) - 1));
        json_t *name = json_member(json_member(call, "function"), "name");
        if (name && !json_object_get(message, "name") &&
            json_object_set(message, "name", name) != 0)
            return false;
        if (json_is_object(json_object_get(message, "content")) && !spell_out(message, "content"))
            return false;
    }
    return true;
}

/* After results, its template counts on the turn being open, though text beside the calls has made
 * it close that. */
void history_reopen_turn(const char *source, const json_t *variables, struct chat_prompt *prompt) {
    static const char closer[] = "<turn|>\n", opener[] = "<|turn>model\n";
    const json_t *messages = json_object_get(variables, "messages");
    size_t n_bytes = strlen(closer), start = prompt->text.size - n_bytes;
    if (!json_is_true(json_object_get(variables, "add_generation_prompt")) ||
        !is_result(json_array_get(messages, json_array_size(messages) - 1)) || !is_gemma4(source) ||
        prompt->text.size < n_bytes || memcmp(prompt->text.data + start, closer, n_bytes) != 0 ||
        prompt->is_data.data[start])
        return;
    buf_puts(&prompt->text, opener);
    buf_append(&prompt->is_data, (char[sizeof opener]){0}, strlen(opener));
}

/* ---- All ---- */

isotile_status history_fit(const char *source, json_t *variables, isotile_error *err) {
    json_t *messages = json_object_get(variables, "messages");
    bool is_gpt_oss = strstr(source, "<|channel|>") && strstr(source, "tool_calls[0]");
    bool has_memory = copy_thoughts(source, messages) &&
                      (!is_gemma4(source) || fit_results(messages)) &&
                      (!is_gpt_oss || (separate_calls(variables) && spell_out_tools(variables)));
    return has_memory ? ISOTILE_OK : error_no_memory(err);
}
