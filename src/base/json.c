#include "base/json.h"

#include "base/file.h"

#include <stdlib.h>
#include <string.h>

isotile_status json_parse(const char *text, size_t n_bytes, const char *name, json_t **value,
                          isotile_error *err) {
    json_error_t problem;
    *value = json_loadb(text ? text : "", n_bytes, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    if (*value)
        return ISOTILE_OK;
    if (json_error_code(&problem) == json_error_out_of_memory)
        return error_no_memory(err);
    return error_set(err, ISOTILE_ERR_FORMAT, "%s is not valid JSON: %s (line %d, column %d)", name,
                     problem.text, problem.line, problem.column);
}

/* The length of the string, word or single other character at the start of `text`. */
static size_t lexeme_length(const char *text, size_t n_bytes) {
    if (text[0] != '"')
        return max_size(1, strcspn(text, "\"{}[],: \t\r\n"));
    size_t at = 1;
    while (at < n_bytes && text[at] != '"')
        at += text[at] == '\\' ? 2 : 1;
    return min_size(at + 1, n_bytes);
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

#define WIDE_MARK "wide integer "

static void rewrite_numbers(const struct buf *text, enum json_wide wide, bool is_python,
                            struct buf *out) {
    for (size_t at = 0, length; at < text->size; at += length) {
        const char *word = text->data + at, *digits = word + (word[0] == '-');
        length = lexeme_length(word, text->size - at);
        size_t n_unsigned = length - (size_t)(digits - word);
        if (is_python &&
            (is_word(digits, n_unsigned, "Infinity") || is_word(digits, n_unsigned, "NaN")))
            buf_puts(out, "null");
        else if (is_huge_integer(digits, n_unsigned))
            buf_printf(out, wide == JSON_WIDE_AS_REAL ? "%.*s.0" : "\"\\u0000" WIDE_MARK "%.*s\"",
                       (int)length, word);
        else
            buf_append(out, word, length);
    }
}

static isotile_status parse_rewritten(const char *text, size_t n_bytes, const char *name,
                                      enum json_wide wide, bool is_python, json_t **value,
                                      isotile_error *err) {
    if (json_parse(text, n_bytes, name, value, NULL) == ISOTILE_OK)
        return ISOTILE_OK;
    struct buf terminated = {0}, rewritten = {0};
    buf_append(&terminated, text, n_bytes);
    rewrite_numbers(&terminated, wide, is_python, &rewritten);
    isotile_status status = terminated.failed || rewritten.failed
                                ? error_no_memory(err)
                                : json_parse(rewritten.data, rewritten.size, name, value, err);
    buf_free(&terminated);
    buf_free(&rewritten);
    return status;
}

isotile_status json_parse_wide(const char *text, size_t n_bytes, const char *name,
                               enum json_wide wide, json_t **value, isotile_error *err) {
    return parse_rewritten(text, n_bytes, name, wide, false, value, err);
}

const char *json_wide_digits(const json_t *value) {
    const char *text = json_string_value(value);
    size_t n_bytes = json_string_length(value), n_mark = sizeof WIDE_MARK;
    if (n_bytes <= n_mark || memcmp(text, "\0" WIDE_MARK, n_mark) != 0)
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
        status = parse_rewritten(text.data, text.size, path, JSON_WIDE_AS_REAL, true, object, err);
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
