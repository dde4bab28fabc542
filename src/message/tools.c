#include "message/tools.h"

#include "base/json.h"
#include "message/bare.h"
#include "message/tagged.h"

#include <string.h>

enum {
    MAX_NAME_BYTES = 256
};

struct toolbox {
    struct demands *demands;
    struct draft *draft;
    const isotile_grammar_options *options;
    struct call_rules *rules;
    const json_t *list;
    bool is_single;
    expr_list calls; /* each from the name to the end of the arguments */
};

struct tool {
    struct toolbox *toolbox;
    const char *name, *label;
    const json_t *parameters;
    bool is_strict;
};

void call_rules_free(struct call_rules *rules) {
    json_decref(rules->triggers);
    json_decref(rules->tools);
}

static void need_memory(struct draft *draft, int jansson_status) {
    if (jansson_status != 0)
        draft_fail_for_memory(draft);
}

static struct expr *pattern(const struct toolbox *toolbox, const char *text) {
    return call_pattern_expr(toolbox->draft, toolbox->rules->format, toolbox->demands->trie, text);
}

/* ---- The list ---- */

static void parse_list(void *context) {
    struct toolbox *toolbox = context;
    toolbox->list = schema_parse_json(toolbox->draft, toolbox->options->tools);
    if (!json_is_array(toolbox->list))
        draft_fail(toolbox->draft, ISOTILE_ERR_INVALID, "it must be an array of tools");
}

static bool is_name(const json_t *value) {
    const char *name = json_string_value(value);
    if (!json_is_c_string(value) || !name[0] || strlen(name) > MAX_NAME_BYTES)
        return false;
    for (; *name; name++)
        if ((uint8_t)*name < ' ' || strchr(NAME_ENDS, *name))
            return false;
    return true;
}

static struct tool read_tool(struct toolbox *toolbox, size_t index) {
    struct draft *draft = toolbox->draft;
    const json_t *tool = json_array_get(toolbox->list, index), *type = json_member(tool, "type");
    const json_t *function = json_member(tool, "function"), *name = json_member(function, "name");
    const json_t *strict = json_member(function, "strict"),
                 *parameters = json_member(function, "parameters");
    const char *label = draft_format(draft, "tools[%zu].function", index);
    if ((type && !json_is_word(type, "function")) || !json_is_object(function))
        draft_fail(
            draft, ISOTILE_ERR_INVALID,
            "tools[%zu] must be {\"type\": \"function\", \"function\": {\"name\": ...}}; there "
            "is no other kind of tool here",
            index);
    if (!is_name(name))
        draft_fail(draft, ISOTILE_ERR_INVALID,
                   "%s.name must be a string of 1 to %d bytes, without white space, control "
                   "characters or any of %s",
                   label, MAX_NAME_BYTES, NAME_ENDS);
    if (strict && !json_is_boolean(strict))
        draft_fail(draft, ISOTILE_ERR_INVALID, "%s.strict must be true or false", label);
    if (parameters && !json_is_object(parameters))
        draft_fail(draft, ISOTILE_ERR_INVALID, "%s.parameters must be the JSON Schema of an object",
                   label);
    return (struct tool){
        toolbox, json_string_value(name),
        draft_format(draft, "%s.parameters, of \"%s\"", label, json_string_value(name)),
        parameters ? parameters : draft_keep(draft, json_pack("{sb}", "additionalProperties", 0)),
        json_is_true(strict)};
}

static void add_call(void *context) {
    const struct tool *tool = context;
    struct toolbox *toolbox = tool->toolbox;
    struct draft *draft = toolbox->draft;
    const struct call_format *format = toolbox->rules->format;
    struct schema *schema = schema_open(draft, tool->parameters, !tool->is_strict);
    schema->is_of_arguments = true;
    if (format->notation == NOTATION_BARE)
        schema_write_bare(schema, BARE_QUOTE, pattern(toolbox, BARE_QUOTE));
    struct clause *root = schema_root(schema, TYPE_OBJECT);
    json_t *types = json_object();
    need_memory(draft, json_object_set_new(toolbox->rules->tools, tool->name, types));
    struct expr *arguments = format->notation == NOTATION_TAGGED
                                 ? tagged_expr(schema, root, types)
                                 : schema_values(schema, root, TYPE_ANY);
    schema_finish(schema);
    LIST_PUSH(
        draft, toolbox->calls,
        SEQUENCE(draft, expr_text(draft, tool->name), pattern(toolbox, format->after_name),
                 demands_add(toolbox->demands, arguments, tool->label, schema_excuse(schema))));
}

static void add_calls(struct toolbox *toolbox) {
    struct draft *draft = toolbox->draft;
    const isotile_grammar_options *options = toolbox->options;
    json_t *seen = draft_keep(draft, json_object());
    for (size_t i = 0; i < json_array_size(toolbox->list); i++) {
        struct tool tool = read_tool(toolbox, i);
        if (json_object_get(seen, tool.name))
            draft_fail(draft, ISOTILE_ERR_INVALID,
                       "tools[%zu] is the second tool named \"%s\"; rename one", i, tool.name);
        need_memory(draft, json_object_set(seen, tool.name, json_true()));
        bool is_allowed = options->n_tool_names == 0;
        draft_spend(draft, options->n_tool_names);
        for (size_t j = 0; j < options->n_tool_names; j++)
            is_allowed |= strcmp(tool.name, options->tool_names[j]) == 0;
        if (is_allowed)
            demands_run_named(toolbox->demands, tool.label, add_call, &tool);
    }
    for (size_t j = 0; j < options->n_tool_names; j++)
        if (!json_object_get(seen, options->tool_names[j]))
            draft_fail(draft, ISOTILE_ERR_INVALID,
                       "tool_choice names \"%.80s\", which is not among the tools",
                       options->tool_names[j]);
}

/* ---- The reply ---- */

static void find_named_format(void *context) {
    struct toolbox *toolbox = context;
    toolbox->rules->format = call_format_named(toolbox->draft, toolbox->options->tool_format);
}

const struct call_format *tools_find_format(struct demands *demands,
                                            const isotile_grammar_options *options,
                                            const char *template_source) {
    if (!options->tool_format)
        return call_format_of_template(template_source);
    struct call_rules found = {0};
    demands_run_named(demands, "tool format", find_named_format,
                      &(struct toolbox){demands, demands->draft, options, &found});
    return found.format;
}

/* A template without calls leaves the model no habit to follow, and a call that is forced can be in
 * any format, since the grammar writes the markup. */
static void choose_format(struct toolbox *toolbox, const char *template_source) {
    struct call_rules *rules = toolbox->rules;
    rules->format = tools_find_format(toolbox->demands, toolbox->options, template_source);
    if (!rules->format && (rules->must_call || !strstr(template_source, "tool_call")))
        rules->format = call_format_named(toolbox->draft, "hermes");
    if (!rules->format)
        draft_fail(toolbox->draft, ISOTILE_ERR_UNSUPPORTED,
                   "tools: the chat template has no known way to write calls; set tool_choice to "
                   "\"required\" or to a function, or give --tool-format or another --template");
    const char *sign = rules->format->sign_of_single;
    toolbox->is_single = toolbox->options->single_call || (!toolbox->options->several_calls &&
                                                           sign && strstr(template_source, sign));
}

static size_t n_openings(const struct call_format *format) {
    size_t n = 0;
    while (n < COUNT_OF(format->openings) && format->openings[n])
        n++;
    return n;
}

/* The patterns that lead up to each commit. */
static void list_triggers(const struct toolbox *toolbox) {
    struct call_rules *rules = toolbox->rules;
    for (size_t i = 0; i < n_openings(rules->format); i++) {
        const char *opening = rules->format->openings[i], *name;
        bool commits = strchr(opening, '!');
        json_t *types;
        json_object_foreach (commits ? NULL : rules->tools, name, types)
            need_memory(toolbox->draft, json_array_append_new(
                                            rules->triggers, json_pack("s++", opening, name,
                                                                       rules->format->after_name)));
        if (commits)
            need_memory(toolbox->draft,
                        json_array_append_new(rules->triggers, json_string(opening)));
    }
}

/* All that follows the first opening. */
static struct expr *calls_from_name(const struct toolbox *toolbox) {
    struct draft *draft = toolbox->draft;
    const struct call_format *format = toolbox->rules->format;
    struct expr *call = expr_rule(
        draft,
        SEQUENCE(draft, expr_join(draft, EXPR_CHOICE, toolbox->calls.items, toolbox->calls.n),
                 pattern(toolbox, format->after_arguments)));
    /* A model that has written a line break must not be forced to go on to another call. */
    struct expr *more = SEQUENCE(
        draft,
        expr_repeat(draft, SEQUENCE(draft, pattern(toolbox, format->between), call), 0, UNBOUNDED),
        pattern(toolbox, format->between[0] == '\n' ? "\n" : ""));
    return expr_rule(draft, SEQUENCE(draft, call, toolbox->is_single ? expr_empty(draft) : more,
                                     pattern(toolbox, format->end)));
}

static struct call_exprs calls_expr(const struct toolbox *toolbox) {
    struct draft *draft = toolbox->draft;
    const struct call_format *format = toolbox->rules->format;
    struct expr *rest = calls_from_name(toolbox);
    expr_list openings = {0};
    for (size_t i = 0; i < n_openings(format); i++)
        LIST_PUSH(draft, openings, pattern(toolbox, format->openings[i]));
    struct call_exprs exprs = {expr_rule(
        draft, SEQUENCE(draft, expr_join(draft, EXPR_CHOICE, openings.items, openings.n), rest))};
    struct expr *token = control_expr(draft, toolbox->demands->trie, format->markers[0]);
    if (format->may_cut_thought && token)
        exprs.in_thought = SEQUENCE(
            draft, token, pattern(toolbox, format->openings[0] + strlen(format->markers[0])), rest);
    return exprs;
}

struct call_exprs tools_expr(struct demands *demands, const isotile_grammar_options *options,
                             const char *template_source, struct call_rules *rules) {
    struct toolbox toolbox = {demands, demands->draft, options, rules};
    demands_run_named(demands, "tools", parse_list, &toolbox);
    if (json_array_size(toolbox.list) == 0)
        return (struct call_exprs){0};
    *rules = (struct call_rules){
        .must_call = options->must_call, .triggers = json_array(), .tools = json_object()};
    choose_format(&toolbox, template_source);
    add_calls(&toolbox);
    list_triggers(&toolbox);
    return calls_expr(&toolbox);
}
