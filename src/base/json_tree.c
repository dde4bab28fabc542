#include "base/json_tree.h"

#include "base/ascii.h"
#include "base/json_cursor.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    struct json_cursor cursor;
    const char *start;
    struct json_rules rules;
    struct json_problem *problem;
    struct buf texts; /* the keys of the open members, and then the token that is being read */
};

static json_t *fail(struct parser *p, enum json_flaw flaw, const char *cause) {
    if (!p->problem->flaw)
        *p->problem = (struct json_problem){flaw, cause, (size_t)(p->cursor.at - p->start)};
    return NULL;
}

static json_t *refuse(struct parser *p, const char *cause) {
    return p->cursor.at == p->cursor.end ? fail(p, JSON_CUT_SHORT, "the text ends too early")
                                         : fail(p, JSON_MALFORMED, cause);
}

static json_t *made(struct parser *p, json_t *value) {
    return value ? value : fail(p, JSON_NO_MEMORY, "out of memory");
}

static size_t n_left(const struct parser *p) {
    return (size_t)(p->cursor.end - p->cursor.at);
}

static bool take(struct parser *p, const char *word) {
    size_t n_bytes = strlen(word);
    if (n_left(p) < n_bytes || memcmp(p->cursor.at, word, n_bytes) != 0)
        return false;
    p->cursor.at += n_bytes;
    return true;
}

/* ---- Numbers ---- */

struct digits {
    const char *text;
    size_t n;
};

static struct digits take_digits(struct parser *p) {
    const char *start = p->cursor.at;
    while (p->cursor.at < p->cursor.end && ascii_is_digit(*p->cursor.at))
        p->cursor.at++;
    return (struct digits){start, (size_t)(p->cursor.at - start)};
}

/* Any value past `most`, which is at most 2^63, becomes `most` + 1. */
static uint64_t value_of(struct digits digits, uint64_t most) {
    uint64_t value = 0;
    for (size_t i = 0; i < digits.n && value <= most; i++)
        value = value > most / 10 ? most + 1 : 10 * value + (uint64_t)(digits.text[i] - '0');
    return value > most ? most + 1 : value;
}

/* strtod would take the point of the program's locale, so it gets the number without one. */
static json_t *make_real(struct parser *p, bool is_negative, struct digits whole,
                         struct digits fraction, int64_t exponent) {
    size_t start = p->texts.size;
    buf_putc(&p->texts, is_negative ? '-' : '+');
    buf_append(&p->texts, whole.text, whole.n);
    buf_append(&p->texts, fraction.text, fraction.n);
    buf_printf(&p->texts, "e%" PRId64, exponent - (int64_t)fraction.n);
    if (p->texts.failed)
        return made(p, NULL);
    double value = strtod(p->texts.data + start, NULL);
    return isfinite(value) ? made(p, json_real(value))
                           : fail(p, JSON_NUMBER_TOO_LARGE, "a number is too large");
}

static json_t *make_string(struct parser *p, size_t start) {
    return made(p, p->texts.failed
                       ? NULL
                       : json_stringn_nocheck(p->texts.data + start, p->texts.size - start));
}

static json_t *make_integer(struct parser *p, bool is_negative, struct digits whole) {
    uint64_t most = (uint64_t)INT64_MAX + is_negative, value = value_of(whole, most);
    if (value <= most)
        return made(p, json_integer((json_int_t)(is_negative ? -value : value)));
    if (p->rules.wide == JSON_WIDE_REFUSED)
        return fail(p, JSON_NUMBER_TOO_LARGE, "an integer does not fit 64 bits");
    if (p->rules.wide == JSON_WIDE_AS_REAL)
        return make_real(p, is_negative, whole, (struct digits){0}, 0);
    size_t start = p->texts.size;
    buf_append(&p->texts, JSON_WIDE_MARK "-", sizeof JSON_WIDE_MARK - !is_negative);
    buf_append(&p->texts, whole.text, whole.n);
    return make_string(p, start);
}

static json_t *read_number(struct parser *p) {
    bool is_negative = take(p, "-");
    if (p->rules.is_python && (take(p, "Infinity") || take(p, "NaN")))
        return json_null();
    struct digits whole = take(p, "0") ? (struct digits){"0", 1} : take_digits(p);
    if (!whole.n)
        return refuse(p, "expected a value");
    struct digits fraction = {0}, power = {0};
    bool is_small = false;
    if (take(p, "."))
        fraction = take_digits(p);
    if (fraction.text && !fraction.n)
        return refuse(p, "expected a digit");
    if (take(p, "e") || take(p, "E")) {
        is_small = !take(p, "+") && take(p, "-");
        power = take_digits(p);
        if (!power.n)
            return refuse(p, "expected a digit");
    }
    int64_t exponent = (int64_t)value_of(power, INT64_MAX / 2);
    return fraction.n || power.n
               ? make_real(p, is_negative, whole, fraction, is_small ? -exponent : exponent)
               : make_integer(p, is_negative, whole);
}

/* ---- Other values ---- */

/* Appends the string to `texts`. */
static bool read_string(struct parser *p) {
    const char *start = p->cursor.at;
    bool is_whole = cursor_string(&p->cursor, &p->texts);
    size_t n_bytes = (size_t)(p->cursor.at - start), n_valid = utf8_valid_length(start, n_bytes);
    if (n_valid < n_bytes) {
        p->cursor.at = start + n_valid;
        return fail(p, JSON_MALFORMED, "a string is not UTF-8");
    }
    if (is_whole)
        return !p->texts.failed || made(p, NULL);
    if (!memchr(p->cursor.at, '"', n_left(p)))
        return fail(p, JSON_CUT_SHORT, "a string is never closed");
    return refuse(p, (uint8_t)*p->cursor.at < ' '
                         ? "a string has a line break or control character that is not escaped"
                         : "a string has a wrong escape, or half of a surrogate pair");
}

static json_t *read_value(struct parser *p, size_t depth);

static bool read_element(struct parser *p, json_t *array, size_t depth) {
    json_t *value = read_value(p, depth);
    return value && (json_array_append_new(array, value) == 0 || made(p, NULL));
}

static bool read_member(struct parser *p, json_t *object, size_t depth) {
    size_t start = p->texts.size;
    if (cursor_peek(&p->cursor) != '"')
        return refuse(p, "expected a key in double quotes");
    if (!read_string(p))
        return false;
    if (strlen(p->texts.data + start) != p->texts.size - start)
        return fail(p, JSON_MALFORMED, "a key holds NUL");
    if (p->rules.refuses_repeated_keys && json_object_get(object, p->texts.data + start))
        return fail(p, JSON_MALFORMED, "a duplicate key");
    json_t *value = cursor_take(&p->cursor, ':') ? read_value(p, depth) : refuse(p, "expected `:`");
    if (value && json_object_set_new_nocheck(object, p->texts.data + start, value) != 0)
        return made(p, NULL);
    buf_truncate(&p->texts, start);
    return value;
}

static json_t *read_items(struct parser *p, bool is_object, size_t depth) {
    if (depth > JSON_MAX_DEPTH)
        return fail(p, JSON_MALFORMED, "it is nested more than 2048 deep");
    char closer = is_object ? '}' : ']';
    json_t *items = made(p, is_object ? json_object() : json_array());
    if (!items || cursor_take(&p->cursor, closer))
        return items;
    while ((is_object ? read_member : read_element)(p, items, depth)) {
        if (cursor_take(&p->cursor, closer))
            return items;
        if (!cursor_take(&p->cursor, ',')) {
            refuse(p, is_object ? "expected `,` or `}`" : "expected `,` or `]`");
            break;
        }
    }
    json_decref(items);
    return NULL;
}

static json_t *read_value(struct parser *p, size_t depth) {
    char first = cursor_peek(&p->cursor);
    if (take(p, "{") || take(p, "["))
        return read_items(p, first == '{', depth + 1);
    const char *word = first == 't' ? "true" : first == 'f' ? "false" : "null";
    if (take(p, word))
        return first == 'n' ? json_null() : json_boolean(first == 't');
    if (n_left(p) < strlen(word) && memcmp(p->cursor.at, word, n_left(p)) == 0)
        return fail(p, JSON_CUT_SHORT, "the text ends too early");
    size_t start = p->texts.size;
    json_t *value = first != '"' ? read_number(p) : read_string(p) ? make_string(p, start) : NULL;
    buf_truncate(&p->texts, start);
    return value;
}

json_t *json_tree_build(const char *text, size_t n_bytes, struct json_rules rules,
                        struct json_problem *problem) {
    text = text ? text : "";
    *problem = (struct json_problem){0};
    struct parser p = {{text, text + n_bytes}, text, rules, problem};
    json_t *value = read_value(&p, 0);
    buf_free(&p.texts);
    cursor_peek(&p.cursor);
    if (!value || p.cursor.at == p.cursor.end)
        return value;
    json_decref(value);
    return refuse(&p, "text follows the value");
}
