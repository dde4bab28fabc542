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

static void rewrite_python_numbers(const struct buf *text, struct buf *out) {
    for (size_t at = 0, length; at < text->size; at += length) {
        const char *word = text->data + at, *digits = word + (word[0] == '-');
        length = lexeme_length(word, text->size - at);
        size_t n_unsigned = length - (size_t)(digits - word);
        if (is_word(digits, n_unsigned, "Infinity") || is_word(digits, n_unsigned, "NaN"))
            buf_puts(out, "null");
        else
            buf_append(out, word, length);
        if (is_huge_integer(digits, n_unsigned))
            buf_puts(out, ".0");
    }
}

isotile_status json_read_object(const char *path, json_t **object, isotile_error *err) {
    struct buf text = {0}, rewritten = {0};
    *object = NULL;
    isotile_status status = file_read_text(path, &text, err);
    if (status == ISOTILE_OK &&
        json_parse(text.data, text.size, path, object, NULL) != ISOTILE_OK) {
        rewrite_python_numbers(&text, &rewritten);
        status = rewritten.failed ? error_no_memory(err)
                                  : json_parse(rewritten.data, rewritten.size, path, object, err);
    }
    if (status == ISOTILE_OK && !json_is_object(*object)) {
        json_decref(*object);
        *object = NULL;
        status = error_set(err, ISOTILE_ERR_FORMAT, "%s must hold a JSON object", path);
    }
    buf_free(&text);
    buf_free(&rewritten);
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
