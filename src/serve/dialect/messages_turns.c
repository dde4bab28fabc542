/* Anthropic's messages and their blocks, as those of a chat. */
#include "serve/dialect/messages.h"
#include "serve/dialect/seal.h"
#include "serve/dialect/turn.h"

#include <string.h>

/* By these words Claude Code knows to leave the block out, and its session goes on. */
static const char *why_not(const struct node *block) {
    if (node_has_type(block, "image"))
        return "Could not process image, as " ONLY_TEXT;
    const json_t *media = json_member(json_member(block->json, "source"), "media_type");
    return json_is_word(media, "application/pdf") ? "Could not process PDF, as " ONLY_TEXT
                                                  : ONLY_TEXT;
}

static bool read_text(struct translation *t, const struct node *block) {
    struct node type = node_member(block, "type"), text = node_member(block, "text");
    if (!node_check_object(block) || !node_check_name(&type))
        return false;
    return node_has_type(block, "text") ? turn_add_text(t, &text)
                                        : node_refuse(block, why_not(block));
}

/* ---- The system ---- */

/* Claude Code begins with a line for Anthropic's accounts. It varies, and would spoil the prefix
 * cache for all that follows. */
static bool is_for_billing(const json_t *block) {
    const char *text = json_string_value(json_member(block, "text"));
    return text && str_starts_with(text, "x-anthropic-billing-header:") && !strchr(text, '\n');
}

static bool read_instruction(struct translation *t, const struct node *block) {
    if (is_for_billing(block->json))
        return true;
    if (!t->turn)
        turn_begin(t, "system", block);
    return read_text(t, block);
}

bool messages_read_system(struct translation *t, const struct node *system) {
    if (json_is_word(system->json, ""))
        return true;
    if (json_is_string(system->json))
        turn_begin(t, "system", system);
    return turn_add_content(t, system, read_instruction);
}

static bool switch_tool(struct translation *t, const struct node *name, bool is_offered) {
    if (!node_check_name(name))
        return false;
    translation_put(t, t->tools, json_string_value(name->json), json_boolean(is_offered));
    return true;
}

static bool read_system_block(struct translation *t, const struct node *block) {
    struct node tool = node_member(block, "tool"), name = node_member(&tool, "name");
    bool adds = node_has_type(block, "tool_addition");
    if (!adds && !node_has_type(block, "tool_removal"))
        return read_text(t, block);
    return node_has_type(&tool, "tool_reference")
               ? switch_tool(t, &name, adds)
               : node_refuse(&tool, "define it in `tools`, and refer to it by a tool_reference");
}

/* Chats allow the developer's messages anywhere, but leave the system's to the template. */
static bool read_system_turn(struct translation *t, const struct node *message, bool is_past) {
    struct node content = node_member(message, "content");
    struct node config = node_member(message, "output_config");
    if (json_object_size(config.json) > 0)
        translation_ignore(t, &config);
    if (!content.json ||
        (is_past && json_is_word(json_member(message->json, "clear_at"), "next_user_message")))
        return true;
    turn_begin(t, turn_count(t) ? "developer" : "system", message);
    if (!turn_add_content(t, &content, read_system_block))
        return false;
    if (!turn_has_text(t))
        turn_take_back(t);
    return true;
}

/* ---- The user ---- */

static bool read_result_block(struct translation *t, const struct node *block) {
    struct node name = node_member(block, "tool_name");
    return node_has_type(block, "tool_reference")
               ? switch_tool(t, &name, true) && turn_add_text(t, &name)
               : read_text(t, block);
}

/* Templates have no place for `is_error`, so the text says it. */
static void mark_as_error(struct translation *t) {
    json_t *first = json_array_get(json_member(t->turn, "content"), 0);
    const json_t *text = json_member(first, "text");
    if (first)
        translation_put(
            t, first, "text",
            json_pack("s+%", "Error: ", json_string_value(text), json_string_length(text)));
    else
        translation_put(t, t->turn, "content", json_string("Error"));
}

static bool read_result(struct translation *t, const struct node *block) {
    struct node id = node_member(block, "tool_use_id"), content = node_member(block, "content");
    struct node is_error = node_member(block, "is_error");
    if (!node_check_flag(&is_error) || !turn_begin_result(t, &id, block) ||
        (content.json && !turn_add_content(t, &content, read_result_block)))
        return false;
    if (json_is_true(is_error.json))
        mark_as_error(t);
    return true;
}

static bool read_user_block(struct translation *t, const struct node *block) {
    if (node_has_type(block, "tool_result"))
        return read_result(t, block);
    if (node_has_type(block, "tool_use") || node_has_type(block, "thinking"))
        return node_refuse(block, "it belongs in a message of the assistant");
    if (!turn_is(t, "user"))
        turn_begin(t, "user", block);
    return read_text(t, block);
}

/* ---- The assistant ---- */

static bool read_call(struct translation *t, const struct node *block) {
    struct node id = node_member(block, "id"), name = node_member(block, "name");
    struct node input = node_member(block, "input");
    if (!node_check_string(&id) || !node_check_name(&name) || !node_check_object(&input))
        return false;
    turn_add_call(t, &id, json_incref(name.json), json_incref(input.json), &input);
    return true;
}

static bool read_assistant_block(struct translation *t, const struct node *block) {
    struct node thought = node_member(block, "thinking");
    if (node_has_type(block, "tool_use"))
        return read_call(t, block);
    if (node_has_type(block, "tool_result"))
        return node_refuse(block, "it belongs in a message of the user");
    if (node_has_type(block, "redacted_thinking"))
        return true; /* another model's, which only its own server can read */
    if (!node_has_type(block, "thinking"))
        return read_text(t, block);
    if (json_is_word(thought.json, ""))
        seal_read(json_member(block->json, "signature"), &t->thought);
    return turn_add_thought(t, &thought);
}

static bool is_blank(const json_t *parts) {
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (json_string_length(json_member(json_array_get(parts, i), "text")) > 0)
            return false;
    return true;
}

/* A last message of the assistant is the start of the reply. */
static bool continue_turn(struct translation *t, const struct node *message) {
    if (turn_has_calls(t))
        return t->only_counts ||
               fault_invalid(t->fault, message->path,
                             "`%s` has a tool_use block, so a message with its tool_result must "
                             "follow",
                             message->path);
    if (is_blank(json_member(t->turn, "content")))
        turn_take_back(t);
    else
        translation_set(t, "continue_final_message", json_true(), message);
    return true;
}

/* ---- All ---- */

/* Messages of one role that follow each other are one turn. */
static bool read_turn(struct translation *t, const struct node *message, bool is_past) {
    struct node role = node_member(message, "role"), content = node_member(message, "content");
    if (!node_check_object(message) || !node_check_name(&role) ||
        !node_check_word(&role, "user, assistant, system") || !turn_check_message(message))
        return false;
    if (json_is_word(role.json, "system"))
        return read_system_turn(t, message, is_past);
    bool is_users = json_is_word(role.json, "user");
    bool may_have_results = is_users && json_array_size(content.json) > 0;
    if (!may_have_results && !turn_is(t, json_string_value(role.json)))
        turn_begin(t, json_string_value(role.json), message);
    return turn_add_content(t, &content, is_users ? read_user_block : read_assistant_block);
}

bool messages_read_turns(struct translation *t, const struct node *messages) {
    size_t n = json_array_size(messages->json), last_users = 0;
    if (n == 0)
        return node_must_be(messages, "an array of at least one message");
    for (size_t i = 0; i < n; i++)
        if (json_is_word(json_member(json_array_get(messages->json, i), "role"), "user"))
            last_users = i;
    struct node message;
    for (size_t i = 0; i < n; i++) {
        message = node_item(messages, i);
        if (!read_turn(t, &message, i < last_users))
            return false;
    }
    return !turn_is(t, "assistant") || continue_turn(t, &message);
}
