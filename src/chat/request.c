#include "chat/request.h"

#include "base/buf.h"

#include <string.h>

/* Templates build control tokens from roles, as in '<|' + role + '|>'. Only these names may take
 * part: with any string allowed, the role "end" would forge <|end|>. */
static const struct role {
    const char *name;
    bool needs_content;
} roles[] = {
    {"system", true},     {"developer", true}, {"user", true},
    {"assistant", false}, {"model", false},    {"tool", false},
    {"function", false},  {"ipython", false},  {"observation", false},
};

/* The types of content part that hold text, and the member that holds it. */
static const struct {
    const char *type, *member;
} text_parts[] = {
    {"text", "text"}, {"input_text", "text"}, {"output_text", "text"}, {"refusal", "refusal"}};

/* Members of a message that are strings if present. */
static const char *const string_members[] = {"name", "tool_call_id", "reasoning_content"};

/* Members in which Ollama's and OpenAI's clients put what is not text. */
static const char *const media_members[] = {"images", "audio"};

#define TEXT_ONLY "but the model reads only text; leave out images, audio, video and files"

/* Functions below word an error as the rest of a path, such as ".role must be a string", and each
 * caller on the way up puts its own part in front. */
static isotile_status at_path(isotile_status status, const char *member, size_t index,
                              isotile_error *err) {
    if (status != ISOTILE_OK && status != ISOTILE_ERR_MEMORY && err)
        error_write(err, status, "%s[%zu]%s", member, index, err->message);
    return status;
}

const char *chat_request_describe(const json_t *value) {
    static const char *const names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array", [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number",  [JSON_TRUE] = "a boolean",
        [JSON_FALSE] = "a boolean",  [JSON_NULL] = "null"};
    return value ? names[json_typeof(value)] : "missing";
}

static isotile_status wrong_type(const char *path, const char *expected, const json_t *value,
                                 isotile_error *err) {
    return error_set(err, ISOTILE_ERR_INVALID, "%s must be %s, but is %s", path, expected,
                     chat_request_describe(value));
}

/* Takes over `value`, which is NULL if making it failed. */
static isotile_status set_new(json_t *object, const char *key, json_t *value, isotile_error *err) {
    return json_object_set_new(object, key, value) == 0 ? ISOTILE_OK : error_no_memory(err);
}

/* Clients send null for what they mean to leave out, and templates test for presence. */
static json_t *copy_without_nulls(json_t *object) {
    json_t *copy = json_object(), *value;
    const char *key;
    json_object_foreach (object, key, value) {
        if (!json_is_null(value) && json_object_set(copy, key, value) != 0) {
            json_decref(copy);
            return NULL;
        }
    }
    return copy;
}

/* Appends to `copies` a copy of an object that may then be changed. */
static isotile_status append_copy(json_t *copies, json_t *object, json_t **copy,
                                  isotile_error *err) {
    if (!json_is_object(object))
        return wrong_type("", "an object", object, err);
    *copy = copy_without_nulls(object);
    return json_array_append_new(copies, *copy) == 0 ? ISOTILE_OK : error_no_memory(err);
}

/* ---- Content ---- */

static isotile_status append_part(const json_t *part, struct buf *text, isotile_error *err) {
    const json_t *type = json_object_get(part, "type"), *string = part;
    if (json_is_object(part)) {
        if (!json_is_string(type))
            return wrong_type(".type", "a string", type, err);
        size_t i = 0;
        while (i < COUNT_OF(text_parts) && !json_is_word(type, text_parts[i].type))
            i++;
        if (i == COUNT_OF(text_parts))
            return error_set(err, ISOTILE_ERR_UNSUPPORTED, " has the type '%s', " TEXT_ONLY,
                             json_string_value(type));
        string = json_object_get(part, text_parts[i].member);
        if (!json_is_string(string))
            return error_set(err, ISOTILE_ERR_INVALID, ".%s must be a string, but is %s",
                             text_parts[i].member, chat_request_describe(string));
    } else if (!json_is_string(part)) {
        return wrong_type("", "an object with a type", part, err);
    }
    buf_append(text, json_string_value(string), json_string_length(string));
    return ISOTILE_OK;
}

static isotile_status join_parts(json_t *message, const json_t *parts, isotile_error *err) {
    struct buf text = {0};
    isotile_status status = ISOTILE_OK;
    buf_puts(&text, "");
    for (size_t i = 0; status == ISOTILE_OK && i < json_array_size(parts); i++) {
        buf_puts(&text, i > 0 ? "\n" : "");
        status = at_path(append_part(json_array_get(parts, i), &text, err), ".content", i, err);
    }
    if (status == ISOTILE_OK)
        status = set_new(message, "content",
                         text.failed ? NULL : json_stringn(text.data, text.size), err);
    buf_free(&text);
    return status;
}

static isotile_status fix_content(json_t *message, const struct role *role, isotile_error *err) {
    for (size_t i = 0; i < COUNT_OF(media_members); i++) {
        const json_t *media = json_object_get(message, media_members[i]);
        if (media && (!json_is_array(media) || json_array_size(media) > 0))
            return error_set(err, ISOTILE_ERR_UNSUPPORTED, " has %s, " TEXT_ONLY, media_members[i]);
    }
    const json_t *content = json_object_get(message, "content");
    if (json_is_array(content))
        return join_parts(message, content, err);
    if (!content && !(role && role->needs_content))
        return set_new(message, "content", json_string(""), err);
    /* Templates such as Llama's write a tool's structured result as JSON themselves. */
    bool is_result =
        json_is_object(content) && json_is_word(json_object_get(message, "role"), "tool");
    if (!json_is_string(content) && !is_result)
        return wrong_type(".content", "a string or an array of text parts", content, err);
    return ISOTILE_OK;
}

/* ---- Tool calls ---- */

/* OpenAI's API carries arguments as JSON text, and templates expect the object. */
static isotile_status fix_arguments(json_t *function, const char *path, isotile_error *err) {
    json_t *arguments = json_object_get(function, "arguments");
    const char *text = json_string_value(arguments);
    size_t n_bytes = json_string_length(arguments);
    if (!arguments || (text && strspn(text, " \t\r\n") == n_bytes))
        return set_new(function, "arguments", json_object(), err);
    if (text) {
        isotile_status status =
            json_parse_wide(text, n_bytes, path, JSON_WIDE_AS_REAL, &arguments, err);
        if (status == ISOTILE_ERR_FORMAT)
            return error_set(err, ISOTILE_ERR_INVALID, "%s", err ? err->message : "");
        TRY(status);
        TRY(set_new(function, "arguments", arguments, err));
    }
    return json_is_object(arguments) ? ISOTILE_OK
                                     : wrong_type(path, "a JSON object", arguments, err);
}

/* Tools and calls hold their function in a member, or are the function themselves. */
static isotile_status check_function(const json_t *holder, isotile_error *err) {
    const json_t *function = json_member(holder, "function");
    if (function && !json_is_object(function))
        return wrong_type(".function", "an object", function, err);
    const json_t *name = json_object_get(function ? function : holder, "name");
    if (!json_is_string(name))
        return wrong_type(function || !name ? ".function.name" : ".name", "a string", name, err);
    return ISOTILE_OK;
}

static isotile_status append_call(json_t *calls, json_t *original, isotile_error *err) {
    json_t *call;
    TRY(append_copy(calls, original, &call, err));
    TRY(check_function(call, err));
    const json_t *id = json_object_get(call, "id");
    if (id && !json_is_string(id))
        return wrong_type(".id", "a string", id, err);
    if (!json_object_get(call, "function"))
        return fix_arguments(call, ".arguments", err);
    json_t *function = copy_without_nulls(json_object_get(call, "function"));
    TRY(set_new(call, "function", function, err));
    return fix_arguments(function, ".function.arguments", err);
}

/* `originals` belongs to the request, so it outlives its place in the message. */
static isotile_status fix_calls(json_t *message, const json_t *originals, isotile_error *err) {
    if (originals && !json_is_array(originals))
        return wrong_type(".tool_calls", "an array", originals, err);
    if (json_array_size(originals) == 0) {
        json_object_del(message, "tool_calls");
        return ISOTILE_OK;
    }
    json_t *calls = json_array();
    TRY(set_new(message, "tool_calls", calls, err));
    for (size_t i = 0; i < json_array_size(originals); i++)
        TRY(at_path(append_call(calls, json_array_get(originals, i), err), ".tool_calls", i, err));
    return ISOTILE_OK;
}

/* ---- Messages ---- */

/* `role_names` holds one string for each row of `roles`. */
static isotile_status append_message(json_t *messages, json_t *original, const json_t *role_names,
                                     isotile_error *err) {
    json_t *message;
    TRY(append_copy(messages, original, &message, err));
    const json_t *name = json_object_get(original, "role");
    if (!json_is_string(name))
        return wrong_type(".role", "a string", name, err);
    if (!*json_string_value(name))
        return error_set(err, ISOTILE_ERR_INVALID, ".role is empty");
    const struct role *role = NULL;
    for (size_t i = 0; !role && i < COUNT_OF(roles); i++) {
        if (json_is_word(name, roles[i].name)) {
            role = &roles[i];
            TRY(set_new(message, "role", json_incref(json_array_get(role_names, i)), err));
        }
    }
    for (size_t i = 0; i < COUNT_OF(string_members); i++) {
        const json_t *member = json_object_get(message, string_members[i]);
        if (member && !json_is_string(member))
            return error_set(err, ISOTILE_ERR_INVALID, ".%s must be a string, but is %s",
                             string_members[i], chat_request_describe(member));
    }
    TRY(fix_content(message, role, err));
    return fix_calls(message, json_member(original, "tool_calls"), err);
}

static isotile_status add_messages(const json_t *originals, json_t *variables, json_t *own_values,
                                   isotile_error *err) {
    if (!json_is_array(originals))
        return wrong_type("messages", "an array", originals, err);
    if (json_array_size(originals) == 0)
        return error_set(err, ISOTILE_ERR_INVALID, "messages is empty; a chat needs at least one");
    json_t *messages = json_array();
    TRY(set_new(variables, "messages", messages, err));

    json_t *role_names = json_array();
    bool has_memory = role_names;
    for (size_t i = 0; has_memory && i < COUNT_OF(roles); i++)
        has_memory = json_array_append_new(role_names, json_string(roles[i].name)) == 0;
    has_memory = has_memory && json_array_extend(own_values, role_names) == 0;
    isotile_status status = has_memory ? ISOTILE_OK : error_no_memory(err);
    for (size_t i = 0; status == ISOTILE_OK && i < json_array_size(originals); i++)
        status = at_path(append_message(messages, json_array_get(originals, i), role_names, err),
                         "messages", i, err);
    json_decref(role_names);
    return status;
}

/* ---- The request ---- */

static isotile_status check_object(const json_t *item, isotile_error *err) {
    return json_is_object(item) ? ISOTILE_OK : wrong_type("", "an object", item, err);
}

/* A tool of a type other than "function" is the template's business. */
static isotile_status check_tool(const json_t *tool, isotile_error *err) {
    TRY(check_object(tool, err));
    const json_t *type = json_member(tool, "type");
    return !type || json_is_word(type, "function") ? check_function(tool, err) : ISOTILE_OK;
}

/* Some clients send the request's own members inside chat_template_kwargs. */
static json_t *find_setting(const json_t *request, const char *name) {
    json_t *value = json_member(request, name);
    return value ? value : json_member(json_member(request, "chat_template_kwargs"), name);
}

/* As in transformers, a list that the request lacks is None rather than undefined. */
static isotile_status add_list(const json_t *request, const char *name,
                               isotile_status (*check_item)(const json_t *, isotile_error *),
                               json_t *variables, isotile_error *err) {
    json_t *list = find_setting(request, name);
    if (list && !json_is_array(list))
        return wrong_type(name, "an array", list, err);
    for (size_t i = 0; i < json_array_size(list); i++)
        TRY(at_path(check_item(json_array_get(list, i), err), name, i, err));
    return set_new(variables, name, list ? json_incref(list) : json_null(), err);
}

isotile_status chat_request_variables(const json_t *request, json_t *variables, json_t *own_values,
                                      isotile_error *err) {
    if (!json_is_object(request) && !json_is_array(request))
        return wrong_type("a chat request", "an object with messages, or an array of messages",
                          request, err);
    json_t *extras = json_member(request, "chat_template_kwargs");
    if (extras && !json_is_object(extras))
        return wrong_type("chat_template_kwargs", "an object", extras, err);
    if (json_object_get(extras, "messages"))
        return error_set(
            err, ISOTILE_ERR_INVALID,
            "chat_template_kwargs cannot hold messages; put them in the request itself");
    if (extras && json_object_update(variables, extras) != 0)
        return error_no_memory(err);

    const json_t *prompts = find_setting(request, "add_generation_prompt");
    if (prompts && !json_is_boolean(prompts))
        return wrong_type("add_generation_prompt", "true or false", prompts, err);
    TRY(set_new(variables, "add_generation_prompt", json_boolean(!json_is_false(prompts)), err));
    TRY(add_messages(json_is_array(request) ? request : json_object_get(request, "messages"),
                     variables, own_values, err));
    TRY(add_list(request, "tools", check_tool, variables, err));
    return add_list(request, "documents", check_object, variables, err);
}
