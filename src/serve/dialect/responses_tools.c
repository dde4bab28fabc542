/* The tools of /v1/responses, as functions. */
#include "serve/dialect/responses.h"

/* What a list of tools is part of. */
struct scope {
    const json_t *space; /* a namespace's name; may be NULL */
    const char *about;   /* its description, until a tool has been given that */
    bool may_repeat;
};

/* "functions" is where tools are that have no namespace. */
json_t *responses_function_name(const json_t *space, const json_t *name) {
    if (!json_is_c_string(space) || json_is_word(space, "") || json_is_word(space, "functions"))
        return json_incref((json_t *)name);
    return json_pack("s++", json_string_value(space), ".", json_string_value(name));
}

static void add_paragraph(struct buf *text, const char *paragraph) {
    if (paragraph && *paragraph)
        buf_printf(text, "%s%s", text->size ? "\n\n" : "", paragraph);
}

/* A regular expression is enforced. A Lark grammar can only be shown to the model. */
static bool read_custom_format(struct translation *t, const struct node *format, json_t *changes,
                               struct buf *description) {
    struct node syntax = node_member(format, "syntax");
    struct node definition = node_member(format, "definition");
    bool has_grammar = node_has_type(format, "grammar");
    if (format->json && !has_grammar && !node_has_type(format, "text"))
        return node_must_be(format, "an object of the type text or grammar");
    if (has_grammar && (!node_check_name(&syntax) || !node_check_word(&syntax, "lark, regex") ||
                        !node_check_name(&definition)))
        return false;
    json_t *input = json_pack("{ssss}", "type", "string", "description", "The tool's whole input");
    if (has_grammar && json_is_word(syntax.json, "regex")) {
        translation_put(t, input, "pattern",
                        json_pack("s++", "^(?:", json_string_value(definition.json), ")$"));
        translation_put(t, changes, "strict", json_true());
    } else if (has_grammar) {
        add_paragraph(description, "`" CUSTOM_INPUT "` must follow this Lark grammar:");
        add_paragraph(description, json_string_value(definition.json));
        translation_ignore(t, format);
    }
    translation_put(t, changes, "parameters",
                    json_pack("{sss{so}s[s]}", "type", "object", "properties", CUSTOM_INPUT, input,
                              "required", CUSTOM_INPUT));
    return true;
}

/* Takes over the function's name. */
static bool add_function(struct translation *t, const struct node *tool, json_t *name,
                         struct scope *scope) {
    struct node format = node_member(tool, "format");
    const json_t *own = json_member(tool->json, "description");
    json_t *changes = json_pack("{so}", "name", name);
    struct buf description = {0};
    add_paragraph(&description, scope->about);
    add_paragraph(&description, json_string_value(own));
    scope->about = NULL;
    bool is_custom = node_has_type(tool, "custom");
    bool is_sound = !is_custom || read_custom_format(t, &format, changes, &description);
    if (description.size > json_string_length(own))
        translation_put(t, changes, "description", json_string(description.data));
    t->has_failed |= !changes || description.failed;
    is_sound =
        is_sound && translation_add_tool(t, tool, is_custom ? "format" : "parameters", changes);
    buf_free(&description);
    json_decref(changes);
    return is_sound;
}

static bool read_callable(struct translation *t, const struct node *tool, const char *item_type,
                          struct scope *scope) {
    struct node own = node_member(tool, "name");
    bool is_search = node_has_type(tool, TOOL_SEARCH);
    if (!is_search && !own.json && json_member(tool->json, "function"))
        return fault_invalid(t->fault, own.path,
                             "`%s` is missing; on this route the name and the parameters are "
                             "members of the tool itself, and not of its `function`",
                             own.path);
    if (!is_search && !node_check_name(&own))
        return false;
    json_t *name =
        is_search ? json_string(TOOL_SEARCH) : responses_function_name(scope->space, own.json);
    if (!name)
        return fault_no_memory(t->fault);
    if (scope->may_repeat && json_object_get(t->tools, json_string_value(name))) {
        json_decref(name);
        return true;
    }
    translation_put(
        t, t->tools, json_string_value(name),
        json_pack("{sssO*sO*}", "type", item_type, "name", own.json, "namespace", scope->space));
    return add_function(t, tool, name, scope);
}

static bool read_list(struct translation *t, const struct node *tools, struct scope scope);

static bool read_namespace(struct translation *t, const struct node *tool, bool may_repeat) {
    struct node name = node_member(tool, "name"), tools = node_member(tool, "tools");
    const char *about = json_string_value(json_member(tool->json, "description"));
    return node_check_name(&name) &&
           read_list(t, &tools, (struct scope){name.json, about, may_repeat});
}

static bool is_web_search(const json_t *tool) {
    const char *type = json_string_value(json_member(tool, "type"));
    return type && str_starts_with(type, "web_search");
}

/* Codex offers a web search beside its own tools unless it is told not to. */
static bool read_tool(struct translation *t, const struct node *tool, struct scope *scope,
                      bool has_own_tools) {
    struct node type = node_member(tool, "type");
    if (!node_check_object(tool) || !node_check_name(&type))
        return false;
    if (node_has_type(tool, "function"))
        return read_callable(t, tool, "function_call", scope);
    if (node_has_type(tool, "custom"))
        return read_callable(t, tool, "custom_tool_call", scope);
    if (node_has_type(tool, "namespace") && !scope->space)
        return read_namespace(t, tool, scope->may_repeat);
    if (node_has_type(tool, TOOL_SEARCH)) /* the server's has nothing to find: we defer no tool */
        return !json_is_word(json_member(tool->json, "execution"), "client") ||
               read_callable(t, tool, "tool_search_call", scope);
    if (!is_web_search(tool->json) || !has_own_tools)
        return node_refuse(tool, NO_HOSTED_TOOLS);
    translation_ignore(t, tool);
    return true;
}

static bool read_list(struct translation *t, const struct node *tools, struct scope scope) {
    if (!json_is_array(tools->json))
        return node_must_be(tools, "an array");
    bool has_own_tools = false;
    for (size_t i = 0; i < json_array_size(tools->json); i++)
        has_own_tools |= !is_web_search(json_array_get(tools->json, i));
    for (size_t i = 0; i < json_array_size(tools->json); i++) {
        struct node tool = node_item(tools, i);
        if (!read_tool(t, &tool, &scope, has_own_tools))
            return false;
    }
    return true;
}

bool responses_read_tools(struct translation *t, const struct node *tools) {
    return read_list(t, tools, (struct scope){0});
}

bool responses_read_more_tools(struct translation *t, const struct node *tools) {
    return read_list(t, tools, (struct scope){.may_repeat = true});
}

/* ---- The choice ---- */

/* Adds it to the list of the choice that is being made. */
static bool read_chosen(struct translation *t, const struct node *tool) {
    struct node name = node_member(tool, "name"), type = node_member(tool, "type");
    if (!node_check_object(tool) || !node_check_name(&type))
        return false;
    if (!node_has_type(tool, "function") && !node_has_type(tool, "custom"))
        return node_refuse(tool, NO_HOSTED_TOOLS);
    if (!node_check_name(&name))
        return false;
    json_t *function = responses_function_name(json_member(tool->json, "namespace"), name.json);
    translation_append(t, json_member(json_member(t->chat.json, "tool_choice"), "allowed_tools"),
                       "tools", json_pack("{s{so}}", "function", "name", function));
    return true;
}

bool responses_read_tool_choice(struct translation *t, const struct node *choice) {
    struct node mode = node_member(choice, "mode"), tools = node_member(choice, "tools");
    if (!json_is_object(choice->json)) {
        translation_set(t, "tool_choice", json_incref(choice->json), choice);
        return node_check_word(choice, "none, auto, required");
    }
    bool is_list = node_has_type(choice, "allowed_tools");
    bool may_answer = is_list && !json_is_word(mode.json, "required");
    translation_set(t, "tool_choice",
                    json_pack("{s{ss}}", "allowed_tools", "mode", may_answer ? "auto" : "required"),
                    choice);
    if (!is_list) {
        translation_set(t, "parallel_tool_calls", json_false(), choice);
        return read_chosen(t, choice);
    }
    if (json_array_size(tools.json) == 0)
        return node_must_be(&tools, "an array of at least one tool");
    return node_check_word(&mode, "auto, required") &&
           translation_read_each(t, &tools, read_chosen);
}
