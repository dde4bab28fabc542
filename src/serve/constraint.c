#include "serve/constraint.h"

#include <stdlib.h>
#include <string.h>

struct constraint {
    struct arena *arena;
    struct fault *fault;
    isotile_grammar_options options;
    const char *member; /* of the request, which gives the answer's form */
};

static const char any_object[] = "{\"type\": \"object\"}";

typedef bool form_fn(struct constraint *constraint, const json_t *value, const char *name);

static bool must_be(struct constraint *c, const char *name, const char *wanted) {
    return fault_invalid(c->fault, c->member, "`%s` must be %s", name, wanted);
}

static bool dump(struct constraint *c, const json_t *value, const char **text) {
    char *dumped = json_to_text(value, JSON_COMPACT | JSON_ENCODE_ANY);
    *text = dumped ? arena_copy(c->arena, dumped, strlen(dumped)) : NULL;
    free(dumped);
    return *text || fault_no_memory(c->fault);
}

/* ---- The answer's form ---- */

static bool read_schema(struct constraint *c, const json_t *value, const char *name) {
    if (json_is_c_string(value)) {
        c->options.json_schema = json_string_value(value);
        return true;
    }
    return json_is_object(value) || json_is_boolean(value) ? dump(c, value, &c->options.json_schema)
                                                           : must_be(c, name, "a JSON Schema");
}

static bool read_any_object(struct constraint *c, const json_t *value, const char *name) {
    c->options.json_schema = any_object;
    return json_is_true(value) || must_be(c, name, "true");
}

static bool read_regex(struct constraint *c, const json_t *value, const char *name) {
    c->options.regex = json_string_value(value);
    return json_is_c_string(value) || must_be(c, name, "a string without NUL");
}

/* Clients of llama.cpp send an empty grammar for none. */
static bool read_gbnf(struct constraint *c, const json_t *value, const char *name) {
    bool is_none = json_is_word(value, "") && strcmp(name, "grammar") == 0;
    c->options.gbnf = is_none ? NULL : json_string_value(value);
    return json_is_c_string(value) || must_be(c, name, "a string without NUL");
}

static bool read_choices(struct constraint *c, const json_t *value, const char *name) {
    size_t n = json_array_size(value), n_read = 0;
    const char **choices = arena_array(c->arena, n + 1, sizeof *choices);
    if (!choices)
        return fault_no_memory(c->fault);
    for (; json_is_c_string(json_array_get(value, n_read)); n_read++)
        choices[n_read] = json_string_value(json_array_get(value, n_read));
    c->options.choices = choices;
    c->options.n_choices = n;
    return (n > 0 && n_read == n) ||
           must_be(c, name, "an array of at least one string, without NUL");
}

/* llama.cpp has `schema` beside `type`. A schema is enforced whether or not it is `strict`. */
static bool read_response_format(struct constraint *c, const json_t *value, const char *name) {
    const json_t *type = json_member(value, "type"), *nested = json_member(value, "json_schema");
    const json_t *schema = json_member(nested ? nested : value, "schema");
    if ((json_is_word(type, "text") || (json_is_object(value) && json_object_size(value) == 0)) &&
        !nested && !schema)
        return true;
    if (!json_is_word(type, "json_object") && !json_is_word(type, "json_schema"))
        return must_be(c, name,
                       "{\"type\": \"text\"}, {\"type\": \"json_object\"} or {\"type\": "
                       "\"json_schema\", \"json_schema\": {\"schema\": ...}}");
    if (json_is_word(type, "json_object") && !nested && !schema)
        return read_any_object(c, json_true(), name);
    return read_schema(c, schema, "response_format.json_schema.schema");
}

static bool read_structured_outputs(struct constraint *c, const json_t *value, const char *name) {
    static const struct {
        const char *key, *name;
        form_fn *read;
    } forms[] = {{"json", "structured_outputs.json", read_schema},
                 {"json_object", "structured_outputs.json_object", read_any_object},
                 {"regex", "structured_outputs.regex", read_regex},
                 {"grammar", "structured_outputs.grammar", read_gbnf},
                 {"choice", "structured_outputs.choice", read_choices}};
    size_t n_given = 0;
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member) {
        size_t i = 0;
        while (i < COUNT_OF(forms) && strcmp(key, forms[i].key) != 0)
            i++;
        if (json_is_null(member) || (json_is_false(member) && strcmp(key, "json") != 0))
            continue;
        if (i == COUNT_OF(forms))
            return fault_set(c->fault, HTTP_BAD_REQUEST, name, "unsupported_parameter",
                             "`%s.%.60s` is not supported; there are json, json_object, regex, "
                             "grammar and choice",
                             name, key);
        if (!forms[i].read(c, member, forms[i].name))
            return false;
        n_given++;
    }
    return n_given == 1 ||
           must_be(c, name, "an object with one of json, json_object, regex, grammar and choice");
}

static bool has_form(const isotile_grammar_options *options) {
    return options->json_schema || options->regex || options->gbnf || options->choices;
}

/* OpenAI's, vLLM's new and old ones, and llama.cpp's. */
static const struct {
    const char *name;
    form_fn *read;
} members[] = {{"response_format", read_response_format},
               {"structured_outputs", read_structured_outputs},
               {"guided_json", read_schema},
               {"guided_regex", read_regex},
               {"guided_grammar", read_gbnf},
               {"guided_choice", read_choices},
               {"json_schema", read_schema},
               {"grammar", read_gbnf}};

static bool read_form(struct constraint *c, const json_t *request) {
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        const json_t *value = json_member(request, members[i].name);
        struct constraint own = {c->arena, c->fault, .member = members[i].name};
        if (value && !members[i].read(&own, value, members[i].name))
            return false;
        if (!has_form(&own.options))
            continue;
        if (c->member && !(c->options.json_schema == any_object && own.options.json_schema))
            return fault_invalid(c->fault, own.member, "give `%s` or `%s`, not both", c->member,
                                 own.member);
        *c = own;
    }
    return true;
}

/* ---- Tools ---- */

static const char *function_name(const json_t *choice) {
    const json_t *name = json_member(json_member(choice, "function"), "name");
    const json_t *type = json_member(choice, "type");
    return (!type || json_is_word(type, "function")) && json_is_c_string(name)
               ? json_string_value(name)
               : NULL;
}

static bool read_tool_choice(struct constraint *c, const json_t *choice) {
    const json_t *allowed = json_member(choice, "allowed_tools"),
                 *list = json_member(allowed, "tools");
    const json_t *mode = allowed ? json_member(allowed, "mode") : choice;
    size_t n = allowed ? json_array_size(list) : json_is_object(choice);
    const char **names = arena_array(c->arena, n + 1, sizeof *names);
    if (!names)
        return fault_no_memory(c->fault);
    bool names_one = json_is_object(choice) && !allowed;
    c->options.must_call =
        names_one || json_is_word(mode, "required") || json_is_word(mode, "any"); /* Mistral's */
    bool is_sound = c->options.must_call || json_is_word(mode, "auto");
    for (size_t i = 0; i < n; i++)
        is_sound &= (names[i] = function_name(allowed ? json_array_get(list, i) : choice)) != NULL;
    c->options.tool_names = names;
    c->options.n_tool_names = n;
    c->options.single_call |= names_one;
    return (is_sound && (n > 0 || !allowed)) ||
           fault_invalid(
               c->fault, "tool_choice",
               "`tool_choice` must be \"none\", \"auto\", \"required\", {\"type\": "
               "\"function\", \"function\": {\"name\": ...}} or a list of `allowed_tools`");
}

static bool read_tools(struct constraint *c, const json_t *request) {
    const json_t *tools = json_member(request, "tools"),
                 *choice = json_member(request, "tool_choice");
    if (json_is_word(choice, "none")) { /* the model sees them, and must be kept from a call */
        c->options.tools = json_array_size(tools) > 0 ? "[]" : NULL;
        return true;
    }
    c->options.single_call = json_is_false(json_member(request, "parallel_tool_calls"));
    c->options.several_calls = json_is_true(json_member(request, "parallel_tool_calls"));
    if (choice && !read_tool_choice(c, choice))
        return false;
    return json_array_size(tools) == 0 || dump(c, tools, &c->options.tools);
}

/* The library's messages about tools begin with the member that they are about. */
static const char *member_at_fault(const struct constraint *c) {
    const char *message = c->fault->err.message;
    return str_starts_with(message, "tool_choice")          ? "tool_choice"
           : str_starts_with(message, "tool") || !c->member ? "tools"
                                                            : c->member;
}

bool constraint_compile(struct service *service, struct params *params, const struct body *body,
                        isotile_grammar **grammar, struct fault *fault) {
    struct constraint c = {&params->arena, fault};
    isotile_grammar_options *options = &c.options;
    const json_t *request = body->exact ? body->exact : body->json;
    *grammar = NULL;
    if (!read_form(&c, request) || (params->endpoint == ENDPOINT_CHAT && !read_tools(&c, request)))
        return false;
    if (!has_form(options) && !options->tools && !options->must_call)
        return true;
    if (json_is_true(json_member(request, "continue_final_message")) &&
        (has_form(options) || options->must_call))
        return fault_invalid(fault, "continue_final_message",
                             "`continue_final_message` has begun the reply, but `%s` sets its form "
                             "from the start; leave out one of them",
                             c.member ? c.member : "tool_choice");
    options->size = sizeof *options;
    options->tool_format = service->options.tool_format;
    options->may_think = params->endpoint == ENDPOINT_CHAT;
    options->chat = &service->options.chat;
    permits_take(&service->compilers);
    isotile_status status =
        isotile_grammar_compile(service->tokenizer, options, grammar, &fault->err);
    permits_give(&service->compilers);
    return fault_check(fault, status, member_at_fault(&c));
}
