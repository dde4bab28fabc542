/* The items of /v1/responses, as the messages of a chat. */
#include "serve/dialect/responses.h"
#include "serve/dialect/seal.h"
#include "serve/dialect/turn.h"

static bool read_part(struct translation *t, const struct node *part) {
    struct node type = node_member(part, "type");
    if (!node_check_object(part) || !node_check_name(&type))
        return false;
    bool is_refusal = node_has_type(part, "refusal");
    struct node text = node_member(part, is_refusal ? "refusal" : "text");
    return is_refusal || node_has_type(part, "input_text") || node_has_type(part, "output_text") ||
                   node_has_type(part, "text")
               ? turn_add_text(t, &text)
               : node_refuse(part, ONLY_TEXT);
}

/* ---- The assistant's items: a thought, a text and calls are one turn ---- */

static void join_assistant(struct translation *t, const struct node *item, bool is_call) {
    if (!turn_is(t, "assistant") || (!is_call && turn_has_text(t) && !turn_has_calls(t)))
        turn_begin(t, "assistant", item);
}

static bool read_message(struct translation *t, const struct node *item) {
    struct node role = node_member(item, "role"), content = node_member(item, "content");
    if (!node_check_name(&role) || !node_check_word(&role, "user, assistant, system, developer") ||
        !turn_check_message(item))
        return false;
    if (json_is_word(role.json, "assistant"))
        join_assistant(t, item, false);
    else
        turn_begin(t, json_string_value(role.json), item);
    return turn_add_content(t, &content, read_part);
}

static bool read_thought(struct translation *t, const struct node *part) {
    struct node text = node_member(part, "text");
    return turn_add_thought(t, &text);
}

/* Clients keep one or another of the three. */
static bool read_reasoning(struct translation *t, const struct node *item) {
    struct node content = node_member(item, "content"), summary = node_member(item, "summary");
    join_assistant(t, item, false);
    size_t n_before = t->thought.size;
    if (!translation_read_each(t, &content, read_thought))
        return false;
    if (t->thought.size == n_before)
        seal_read(json_member(item->json, "encrypted_content"), &t->thought);
    if (t->thought.size == n_before && !translation_read_each(t, &summary, read_thought))
        return false;
    if (!t->thought.size && !turn_has_text(t) && !turn_has_calls(t))
        turn_take_back(t);
    return true;
}

/* Takes over the arguments. */
static bool add_call(struct translation *t, const struct node *item, json_t *arguments,
                     const struct node *origin) {
    struct node id = node_member(item, "call_id"), name = node_member(item, "name");
    bool is_search = node_has_type(item, "tool_search_call");
    if (!node_check_string(&id) || (!is_search && !node_check_name(&name))) {
        json_decref(arguments);
        return false;
    }
    join_assistant(t, item, true);
    turn_add_call(t, &id,
                  is_search
                      ? json_string(TOOL_SEARCH)
                      : responses_function_name(json_member(item->json, "namespace"), name.json),
                  arguments, origin);
    return true;
}

static bool ends_early(struct translation *t, const json_t *text) {
    struct json_problem problem;
    json_decref(json_tree_build(json_string_value(text), json_string_length(text),
                                (struct json_rules){0}, &problem));
    t->has_failed |= problem.flaw == JSON_NO_MEMORY;
    return problem.flaw == JSON_CUT_SHORT && json_string_value(text)[0] == '{';
}

/* An agent keeps a call that was cut short, and refusing that would end its session for good. */
static bool read_function_call(struct translation *t, const struct node *item) {
    struct node arguments = node_member(item, "arguments");
    if (!json_is_object(arguments.json) && !node_check_string(&arguments))
        return false;
    bool is_cut = json_is_string(arguments.json) &&
                  (json_is_word(json_member(item->json, "status"), "incomplete") ||
                   ends_early(t, arguments.json));
    return add_call(t, item,
                    is_cut ? json_pack("{sO}", "incomplete_arguments", arguments.json)
                           : json_incref(arguments.json),
                    &arguments);
}

static bool read_custom_call(struct translation *t, const struct node *item) {
    struct node input = node_member(item, "input");
    return node_check_string(&input) &&
           add_call(t, item, json_pack("{sO}", CUSTOM_INPUT, input.json), &input);
}

/* ---- Results and tools ---- */

static bool read_output(struct translation *t, const struct node *item) {
    struct node id = node_member(item, "call_id"), output = node_member(item, "output");
    return turn_begin_result(t, &id, item) && turn_add_content(t, &output, read_part);
}

static bool read_additional_tools(struct translation *t, const struct node *item) {
    struct node tools = node_member(item, "tools");
    return responses_read_more_tools(t, &tools);
}

static bool read_found_name(struct translation *t, const struct node *tool) {
    struct node name = node_member(tool, "name");
    return !name.json || turn_add_text(t, &name);
}

/* What was found joins the tools, and the result has only the names. */
static bool read_search_output(struct translation *t, const struct node *item) {
    struct node id = node_member(item, "call_id"), tools = node_member(item, "tools");
    return responses_read_more_tools(t, &tools) && turn_begin_result(t, &id, item) &&
           translation_read_each(t, &tools, read_found_name);
}

/* ---- All ---- */

static const struct {
    const char *type;
    node_fn *read;
    const char *refusal;
} items[] = {
    {"message", read_message},
    {"reasoning", read_reasoning},
    {"function_call", read_function_call},
    {"function_call_output", read_output},
    {"custom_tool_call", read_custom_call},
    {"custom_tool_call_output", read_output},
    {"tool_search_call", read_function_call},
    {"tool_search_output", read_search_output},
    {"additional_tools", read_additional_tools},
    {"item_reference", .refusal = NO_STATE},
    {"compaction", .refusal = "only the server that made it can read it"},
    {"compaction_trigger", .refusal = NO_COMPACTION},
    {"input_image", .refusal = ONLY_TEXT},
    {"input_audio", .refusal = ONLY_TEXT},
    {"input_file", .refusal = ONLY_TEXT},
    {"image_generation_call", .refusal = ONLY_TEXT},
    {"computer_call_output", .refusal = ONLY_TEXT},
};

static bool read_item(struct translation *t, const struct node *item) {
    if (!node_check_object(item))
        return false;
    if (!json_member(item->json, "type"))
        return json_member(item->json, "id") && !json_member(item->json, "role")
                   ? node_refuse(item, NO_STATE)
                   : read_message(t, item);
    for (size_t i = 0; i < COUNT_OF(items); i++)
        if (node_has_type(item, items[i].type))
            return items[i].read ? items[i].read(t, item) : node_refuse(item, items[i].refusal);
    return node_refuse(item, "the input can have messages, reasoning, and the calls and outputs of "
                             "functions and custom tools");
}

bool responses_read_instructions(struct translation *t, const struct node *instructions) {
    if (json_is_word(instructions->json, ""))
        return true;
    turn_begin(t, "system", instructions);
    return turn_add_text(t, instructions);
}

bool responses_read_input(struct translation *t, const struct node *input) {
    if (json_is_string(input->json))
        turn_begin(t, "user", input);
    return turn_add_content(t, input, read_item);
}
