#include "base/json.h"

#include "base/file.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

isotile_status json_parse_by(const char *text, size_t n_bytes, const char *name,
                             struct json_rules rules, json_t **value, isotile_error *err) {
    struct json_problem problem;
    *value = json_tree_build(text, n_bytes, rules, &problem);
    if (*value)
        return ISOTILE_OK;
    if (problem.flaw == JSON_NO_MEMORY)
        return error_no_memory(err);
    size_t line = 1, column = 1;
    for (size_t at = 0; at < problem.offset; at++) {
        line += text[at] == '\n';
        column = text[at] == '\n' ? 1 : column + !utf8_is_continuation(text[at]);
    }
    return error_set(err, ISOTILE_ERR_FORMAT, "%s is not valid JSON: %s (line %zu, column %zu)",
                     name, problem.cause, line, column);
}

isotile_status json_parse(const char *text, size_t n_bytes, const char *name, json_t **value,
                          isotile_error *err) {
    return json_parse_by(text, n_bytes, name, (struct json_rules){0}, value, err);
}

isotile_status json_parse_wide(const char *text, size_t n_bytes, const char *name,
                               enum json_wide wide, json_t **value, isotile_error *err) {
    return json_parse_by(text, n_bytes, name, (struct json_rules){wide}, value, err);
}

json_t *json_parse_or_null(const char *text, size_t n_bytes) {
    return json_tree_build(text, n_bytes, (struct json_rules){0}, &(struct json_problem){0});
}

static int append_text(const char *text, size_t n_bytes, void *buf) {
    buf_append(buf, text, n_bytes);
    return 0;
}

char *json_to_text(const json_t *value, size_t flags) {
    struct buf text = {0};
    int outcome = json_dump_callback(value, append_text, &text, flags);
    text.failed |= outcome != 0;
    return buf_take(&text);
}

json_t *json_copy_members(const json_t *object) {
    json_t *copy = json_object();
    if (json_object_update(copy, (json_t *)object) == 0)
        return copy;
    json_decref(copy);
    return NULL;
}

bool json_add_missing(json_t *object, const json_t *defaults) {
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)defaults, key, value)
        if (!json_object_get(object, key) && json_object_set(object, key, value) != 0)
            return false;
    return object && defaults;
}

static bool is_word(const char *text, size_t n_bytes, const char *word) {
    return n_bytes == strlen(word) && memcmp(text, word, n_bytes) == 0;
}

static bool is_huge_integer(const char *text, size_t n_bytes) {
    static const char largest[] = "9223372036854775807";
    size_t n_largest = sizeof largest - 1;
    return strspn(text, "0123456789") == n_bytes &&
           (n_bytes > n_largest || (n_bytes == n_largest && memcmp(text, largest, n_bytes) > 0));
}

const char *json_wide_digits(const json_t *value) {
    const char *text = json_string_value(value);
    size_t n_bytes = json_string_length(value), n_mark = sizeof JSON_WIDE_MARK - 1;
    if (n_bytes <= n_mark || memcmp(text, JSON_WIDE_MARK, n_mark) != 0)
        return NULL;
    size_t start = n_mark + (text[n_mark] == '-');
    return is_huge_integer(text + start, n_bytes - start) ? text + n_mark : NULL;
}

bool json_is_c_string(const json_t *value) {
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

bool json_is_word(const json_t *value, const char *word) {
    return json_is_string(value) &&
           is_word(json_string_value(value), json_string_length(value), word);
}

isotile_status json_read_object(const char *path, json_t **object, isotile_error *err) {
    struct buf text = {0};
    *object = NULL;
    isotile_status status = file_read_text(path, &text, err);
    if (status == ISOTILE_OK)
        status =
            json_parse_by(text.data, text.size, path,
                          (struct json_rules){JSON_WIDE_AS_REAL, .is_python = true}, object, err);
    if (status == ISOTILE_OK && !json_is_object(*object)) {
        json_decref(*object);
        *object = NULL;
        status = error_set(err, ISOTILE_ERR_FORMAT, "%s must hold a JSON object", path);
    }
    buf_free(&text);
    return status;
}

isotile_status json_read_optional(const char *folder, const char *name, json_t **object,
                                  isotile_error *err) {
    *object = NULL;
    if (!folder_has(folder, name))
        return ISOTILE_OK;
    char *path = str_format("%s/%s", folder, name);
    isotile_status status = path ? json_read_object(path, object, err) : error_no_memory(err);
    free(path);
    return status;
}

json_t *json_member(const json_t *object, const char *key) {
    json_t *member = json_object_get(object, key);
    return json_is_null(member) ? NULL : member;
}
