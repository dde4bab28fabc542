#include "serve/dialect/translation.h"

#include "base/suggestion.h"
#include "serve/dialect/turn.h"
#include "serve/params.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_IGNORED_BYTES = 200
};

/* ---- Building ---- */

void translation_put(struct translation *t, json_t *object, const char *key, json_t *value) {
    t->has_failed |= json_object_set_new(object, key, value) != 0;
}

void translation_append(struct translation *t, json_t *object, const char *key, json_t *value) {
    if (!json_object_get(object, key))
        translation_put(t, object, key, json_array());
    t->has_failed |= json_array_append_new(json_object_get(object, key), value) != 0;
}

void translation_set(struct translation *t, const char *name, json_t *value,
                     const struct node *origin) {
    translation_put(t, t->chat.json, name, value);
    translation_note_origin(t, origin, "%s", name);
}

void translation_note_origin(struct translation *t, const struct node *origin,
                             const char *path_format, ...) {
    char path[2 * FAULT_PARAM_BYTES];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    translation_put(t, t->origins, path, json_string(origin->path));
}

void translation_ignore(struct translation *t, const struct node *node) {
    if (t->ignored.size < MAX_IGNORED_BYTES)
        buf_printf(&t->ignored, "%s%s", t->ignored.size ? "," : "", node->path);
}

bool translation_add_tool(struct translation *t, const struct node *tool, const char *schema_key,
                          json_t *changes) {
    struct node schema = node_member(tool, schema_key);
    struct node description = node_member(tool, "description");
    if (description.json && !node_check_string(&description))
        return false;
    json_t *function = json_object(), *value;
    const char *key;
    json_object_foreach (tool->json, key, value) {
        bool is_kept = strcmp(key, "name") == 0 || strcmp(key, "description") == 0 ||
                       strcmp(key, "strict") == 0;
        if (!json_is_null(value) && (is_kept || strcmp(key, schema_key) == 0))
            translation_put(t, function, is_kept ? key : "parameters", json_incref(value));
    }
    t->has_failed |= changes && json_object_update(function, changes) != 0;
    size_t index = json_array_size(json_member(t->chat.json, "tools"));
    translation_note_origin(t, tool, "tools[%zu]", index);
    translation_note_origin(t, tool, "tools[%zu].function", index);
    translation_note_origin(t, &schema, "tools[%zu].function.parameters", index);
    translation_append(t, t->chat.json, "tools",
                       json_pack("{ssso}", "type", "function", "function", function));
    return true;
}

bool translation_read_schema(struct translation *t, const struct node *format) {
    struct node schema = node_member(format, "schema");
    if (!json_is_object(schema.json))
        return node_must_be(&schema, "a JSON Schema");
    translation_set(
        t, "response_format",
        json_pack("{sss{sO}}", "type", "json_schema", "json_schema", "schema", schema.json),
        format);
    return true;
}

/* ---- Reading ---- */

bool translation_read_each(struct translation *t, const struct node *array, node_fn *read) {
    if (array->json && !json_is_array(array->json))
        return node_must_be(array, "an array");
    for (size_t i = 0; i < json_array_size(array->json); i++) {
        struct node item = node_item(array, i);
        if (!read(t, &item))
            return false;
    }
    return true;
}

static bool asks_nothing(const json_t *value) {
    return json_is_false(value) || json_is_word(value, "") ||
           (json_is_array(value) && json_array_size(value) == 0);
}

static bool read_member(struct translation *t, const struct member *member,
                        const struct node *node) {
    if (member->chat_name)
        translation_set(t, member->chat_name, json_incref(node->json), node);
    if (member->refusal && !asks_nothing(node->json))
        return node_refuse(node, member->refusal);
    return !member->read || member->read(t, node);
}

/* These would get in the way of the translation, or ask for what the reply has no place for. */
static bool is_only_of_chats(const char *name, const json_t *value) {
    static const char *const names[] = {
        "messages", "max_tokens",   "max_completion_tokens", "response_format",
        "logprobs", "top_logprobs", "stream_options",        "parallel_tool_calls"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return !asks_nothing(value) || strcmp(name, "logprobs") != 0;
    return strcmp(name, "n") == 0 && json_number_value(value) != 1;
}

static bool read_other(struct translation *t, const struct member *table, size_t n_members,
                       const char *name, json_t *value) {
    struct suggestion suggestion = {name, strlen(name)};
    for (const struct member *member = table; member < table + n_members; member++) {
        size_t n_bytes = strlen(member->name);
        if (strcmp(name, member->name) == 0)
            return true;
        if ((member->read || member->chat_name) && n_bytes <= suggestion.n_bytes + 2 &&
            suggestion.n_bytes <= n_bytes + 2)
            suggestion_offer(&suggestion, member->name);
    }
    if (is_only_of_chats(name, value))
        return fault_set(t->fault, HTTP_BAD_REQUEST, name, "unsupported_parameter",
                         "`%s` does not belong to this route, but to /v1/chat/completions", name);
    if (suggestion.best && !params_has_member(ENDPOINT_CHAT, name))
        return fault_set(t->fault, HTTP_BAD_REQUEST, name, "unknown_parameter",
                         "there is no parameter `%s`; did you mean `%s`?", name, suggestion.best);
    translation_put(t, t->chat.json, name, json_incref(value));
    return true;
}

bool translation_read_members(struct translation *t, const struct member *table, size_t n_members) {
    const struct node request = {t->request, t->fault};
    const char *name;
    json_t *value;
    json_object_foreach (t->request, name, value) {
        if (!json_is_null(value) && !read_other(t, table, n_members, name, value))
            return false;
    }
    for (const struct member *member = table; member < table + n_members; member++) {
        struct node node = node_member(&request, member->name);
        if (node.json && !read_member(t, member, &node))
            return false;
    }
    return true;
}

/* ---- The whole ---- */

static bool translate(const struct dialect *dialect, json_t *request, bool only_counts,
                      struct translation *t, struct fault *fault) {
    *t = (struct translation){.request = json_incref(request),
                              .chat = {json_object()},
                              .origins = json_object(),
                              .tools = json_object(),
                              .only_counts = only_counts,
                              .fault = fault};
    bool is_sound = dialect->translate(t);
    turn_end(t);
    t->fault = NULL;
    return t->has_failed || t->ignored.failed ? fault_no_memory(fault) : is_sound;
}

bool translation_make(const struct dialect *dialect, const struct body *body, bool only_counts,
                      struct translation *t, struct fault *fault) {
    if (!translate(dialect, body->json, only_counts, t, fault))
        return false;
    if (!body->exact)
        return true;
    struct translation exact;
    bool is_sound = translate(dialect, body->exact, only_counts, &exact, fault);
    t->chat.exact = json_incref(exact.chat.json);
    translation_free(&exact);
    return is_sound;
}

void translation_free(struct translation *t) {
    json_decref(t->request);
    body_free(&t->chat);
    json_decref(t->origins);
    json_decref(t->tools);
    buf_free(&t->ignored);
    buf_free(&t->thought);
    *t = (struct translation){0};
}

void translation_list_ignored(const struct translation *t, struct buf *list) {
    if (t->ignored.size)
        buf_printf(list, "%s%s", list->size ? "," : "", t->ignored.data);
}

/* ---- Errors ---- */

/* Finds the longest path that the text begins with and that has an origin. */
static const char *find_origin(const struct translation *t, const char *text, size_t *n_bytes) {
    char path[2 * FAULT_PARAM_BYTES];
    size_t n = strspn(text, "abcdefghijklmnopqrstuvwxyz_0123456789[].");
    snprintf(path, sizeof path, "%.*s", (int)n, text);
    for (n = strlen(path); n > 0; path[--n] = '\0') {
        bool is_whole = !text[n] || strchr("[.`:, ", text[n]);
        const json_t *origin = is_whole ? json_object_get(t->origins, path) : NULL;
        if (origin) {
            *n_bytes = n;
            return json_string_value(origin);
        }
    }
    return NULL;
}

/* A message names members at its start, and between backticks. */
bool translation_blame(const struct translation *t, struct fault *fault) {
    const char *message = fault->err.message, *param = NULL;
    struct buf text = {0};
    size_t n_bytes;
    for (const char *at = message; *at; at += n_bytes) {
        n_bytes = 1;
        const char *origin = at == message || at[-1] == '`' ? find_origin(t, at, &n_bytes) : NULL;
        buf_append(&text, origin ? origin : at, origin ? strlen(origin) : 1);
        param = at == message ? origin : param;
    }
    if (text.size && !text.failed)
        error_write(&fault->err, fault->err.status, "%s", text.data);
    buf_free(&text);
    param = param ? param : find_origin(t, fault->param, &n_bytes);
    if (param)
        fault_blame(fault, fault->status, param, fault->code);
    return false;
}
