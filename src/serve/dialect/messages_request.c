/* A request of /v1/messages, but for its conversation. */
#include "serve/dialect/messages.h"

enum {
    MEDIUM_BUDGET_TOKENS = 4096,
    HIGH_BUDGET_TOKENS = 16384
};

/* ---- Tools ---- */

static bool read_tool(struct translation *t, const struct node *tool) {
    struct node name = node_member(tool, "name"), schema = node_member(tool, "input_schema");
    if (json_member(tool->json, "type") && !node_has_type(tool, "custom"))
        return node_refuse(tool, NO_HOSTED_TOOLS);
    if (!node_check_object(tool) || !node_check_name(&name) || !node_check_object(&schema))
        return false;
    const json_t *is_offered = json_object_get(t->tools, json_string_value(name.json));
    if (is_offered ? json_is_false(is_offered)
                   : json_is_true(json_member(tool->json, "defer_loading")))
        return true;
    struct node examples = node_member(tool, "input_examples");
    if (json_array_size(examples.json) > 0)
        translation_ignore(t, &examples);
    return translation_add_tool(t, tool, "input_schema", NULL);
}

static bool read_tools(struct translation *t, const struct node *tools) {
    return translation_read_each(t, tools, read_tool);
}

static bool read_tool_choice(struct translation *t, const struct node *choice) {
    struct node type = node_member(choice, "type"), name = node_member(choice, "name");
    struct node is_single = node_member(choice, "disable_parallel_tool_use");
    bool names_one = node_has_type(choice, "tool");
    if (!node_check_object(choice) || !node_check_name(&type) ||
        !node_check_word(&type, "auto, any, tool, none") || !node_check_flag(&is_single) ||
        (names_one && !node_check_name(&name)))
        return false;
    if (json_is_true(is_single.json))
        translation_set(t, "parallel_tool_calls", json_false(), &is_single);
    translation_set(t, "tool_choice",
                    names_one ? json_pack("{s{sO}}", "function", "name", name.json)
                              : json_incref(type.json),
                    choice);
    return true;
}

/* ---- The output ---- */

static bool read_format(struct translation *t, const struct node *format) {
    return node_has_type(format, "json_schema")
               ? translation_read_schema(t, format)
               : node_must_be(format, "{\"type\": \"json_schema\", \"schema\": ...}");
}

static bool read_output_config(struct translation *t, const struct node *config) {
    struct node effort = node_member(config, "effort"), format = node_member(config, "format");
    struct node budget = node_member(config, "task_budget");
    if (!node_check_object(config) || !node_check_word(&effort, "low, medium, high, xhigh, max"))
        return false;
    if (effort.json)
        translation_set(t, "reasoning_effort", json_incref(effort.json), &effort);
    if (budget.json)
        translation_ignore(t, &budget);
    return !format.json || read_format(t, &format);
}

/* A budget is a target, and templates know only efforts. */
static const char *effort_of(const struct node *thinking, const json_t *budget) {
    if (node_has_type(thinking, "disabled"))
        return "none";
    double n_tokens = budget ? json_number_value(budget) : MEDIUM_BUDGET_TOKENS;
    return n_tokens < MEDIUM_BUDGET_TOKENS ? "low"
           : n_tokens < HIGH_BUDGET_TOKENS ? "medium"
                                           : "high";
}

static bool read_thinking(struct translation *t, const struct node *thinking) {
    struct node type = node_member(thinking, "type");
    struct node budget = node_member(thinking, "budget_tokens");
    if (!node_check_object(thinking) || !node_check_name(&type) ||
        !node_check_word(&type, "enabled, adaptive, between_tools, disabled"))
        return false;
    if (budget.json && (!json_is_number(budget.json) || json_number_value(budget.json) < 0))
        return node_must_be(&budget, "a number of tokens");
    t->hides_thoughts = json_is_word(json_member(thinking->json, "display"), "omitted");
    if (node_has_type(thinking, "disabled") || !json_member(t->chat.json, "reasoning_effort"))
        translation_set(t, "reasoning_effort", json_string(effort_of(thinking, budget.json)),
                        thinking);
    return true;
}

/* ---- The whole ---- */

/* Which earlier thoughts the model reads is up to its template. */
static bool read_edit(struct translation *t UNUSED, const struct node *edit) {
    const char *type = json_string_value(json_member(edit->json, "type"));
    return (type && str_starts_with(type, "clear_thinking")) || node_refuse(edit, NO_COMPACTION);
}

static bool read_context_management(struct translation *t, const struct node *management) {
    struct node edits = node_member(management, "edits");
    return node_check_object(management) && translation_read_each(t, &edits, read_edit);
}

static const struct member members[] = {
    {"system", messages_read_system},
    {"messages", messages_read_turns},
    {"tools", read_tools},
    {"tool_choice", read_tool_choice},
    {"output_format", read_format},
    {"output_config", read_output_config},
    {"thinking", read_thinking},
    {"context_management", read_context_management},
    {"max_tokens", .chat_name = "max_tokens"},
    {"stop_sequences", .chat_name = "stop"},

    {"container", .refusal = NO_STATE},
    {"thread", .refusal = NO_STATE},
    {"resumption", .refusal = NO_STATE},
    {"compaction", .refusal = NO_COMPACTION},
    {"mcp_servers", .refusal = NO_HOSTED_TOOLS},

    {"cache_control"},
    {"diagnostics"},
    {"inference_geo"},
    {"speed"},
};

bool messages_translate(struct translation *t) {
    const struct node request = {t->request, t->fault};
    struct node messages = node_member(&request, "messages");
    struct node limit = node_member(&request, "max_tokens");
    if (!messages.json)
        return node_must_be(&messages, "an array of at least one message");
    return translation_read_members(t, members, COUNT_OF(members)) &&
           (limit.json || t->only_counts || node_must_be(&limit, "a whole number from 1 up"));
}
