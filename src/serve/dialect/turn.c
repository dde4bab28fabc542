#include "serve/dialect/turn.h"

size_t turn_count(const struct translation *t) {
    return json_array_size(json_member(t->chat.json, "messages"));
}

void turn_begin(struct translation *t, const char *role, const struct node *origin) {
    turn_end(t);
    size_t index = turn_count(t);
    translation_note_origin(t, origin, "messages[%zu]", index);
    translation_append(t, t->chat.json, "messages", json_pack("{sss[]}", "role", role, "content"));
    t->turn = json_array_get(json_member(t->chat.json, "messages"), index);
}

void turn_end(struct translation *t) {
    if (t->thought.size)
        translation_put(t, t->turn, "reasoning_content",
                        json_stringn(t->thought.data, t->thought.size));
    t->has_failed |= t->thought.failed;
    buf_free(&t->thought);
    t->turn = NULL;
}

void turn_take_back(struct translation *t) {
    turn_end(t);
    json_array_remove(json_member(t->chat.json, "messages"), turn_count(t) - 1);
}

bool turn_is(const struct translation *t, const char *role) {
    return json_is_word(json_member(t->turn, "role"), role);
}

bool turn_has_text(const struct translation *t) {
    return json_array_size(json_member(t->turn, "content")) > 0;
}

bool turn_has_calls(const struct translation *t) {
    return json_member(t->turn, "tool_calls");
}

bool turn_add_text(struct translation *t, const struct node *text) {
    if (!node_check_string(text))
        return false;
    translation_append(t, t->turn, "content",
                       json_pack("{sssO}", "type", "text", "text", text->json));
    return true;
}

bool turn_add_thought(struct translation *t, const struct node *text) {
    if (!node_check_string(text))
        return false;
    if (t->thought.size && json_string_length(text->json))
        buf_putc(&t->thought, '\n');
    buf_append(&t->thought, json_string_value(text->json), json_string_length(text->json));
    return true;
}

bool turn_check_message(const struct node *message) {
    static const char *const names[] = {"images", "audio"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct node media = node_member(message, names[i]);
        if (media.json && (!json_is_array(media.json) || json_array_size(media.json) > 0))
            return node_refuse(&media, ONLY_TEXT);
    }
    return true;
}

bool turn_add_content(struct translation *t, const struct node *content, node_fn *read_part) {
    if (json_is_array(content->json))
        return translation_read_each(t, content, read_part);
    return json_is_string(content->json) ? turn_add_text(t, content)
                                         : node_must_be(content, "a string or an array");
}

void turn_add_call(struct translation *t, const struct node *id, json_t *name, json_t *arguments,
                   const struct node *origin) {
    translation_note_origin(t, origin, "messages[%zu].tool_calls[%zu].function.arguments",
                            turn_count(t) - 1, json_array_size(json_member(t->turn, "tool_calls")));
    translation_append(t, t->turn, "tool_calls",
                       json_pack("{sOssso}", "id", id->json, "type", "function", "function",
                                 json_pack("{soso}", "name", name, "arguments", arguments)));
}

bool turn_begin_result(struct translation *t, const struct node *id, const struct node *origin) {
    if (!node_check_string(id))
        return false;
    turn_begin(t, "tool", origin);
    translation_put(t, t->turn, "tool_call_id", json_incref(id->json));
    return true;
}
