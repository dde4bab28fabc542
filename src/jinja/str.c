#include "jinja/str.h"

#include "base/utf8.h"
#include "jinja/collection.h"
#include "jinja/unicode.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* ---- Building ---- */

/* Lengthens the string by `n_bytes`, which the caller fills in together with their marks. */
static char *grow(struct run *run, struct value *string, size_t n_bytes) {
    struct block *block = string->block;
    size_t old_size = string->size, new_size = old_size + n_bytes;
    jinja_spend(run, 1 + n_bytes / BYTES_PER_STEP);
    if (!block || string->offset + old_size != block->used ||
        n_bytes > block->capacity - block->used) {
        jinja_spend(run, old_size / BYTES_PER_STEP);
        block = jheap_alloc(run, old_size ? new_size + old_size / 2 + 16 : new_size, false);
        memcpy(block->data, jstr_text(*string), old_size);
        memcpy(block->data + block->capacity, jstr_marks(*string), old_size);
        string->block = block;
        string->offset = 0;
    }
    string->size = (uint32_t)new_size;
    block->used = string->offset + string->size;
    return block->data + string->offset + old_size;
}

void jstr_add(struct run *run, struct value *string, const char *bytes, size_t n_bytes,
              bool is_data) {
    if (n_bytes == 0)
        return;
    char *added = grow(run, string, n_bytes);
    memcpy(added, bytes, n_bytes);
    memset(added + string->block->capacity, is_data, n_bytes);
}

void jstr_append(struct run *run, struct value *string, struct value tail) {
    if (string->size == 0) {
        *string = jv_recast(tail, KIND_STRING, string->flavour);
    } else if (tail.size > 0) {
        char *added = grow(run, string, tail.size);
        memcpy(added, jstr_text(tail), tail.size);
        memcpy(added + string->block->capacity, jstr_marks(tail), tail.size);
    }
}

struct value jstr_new(struct run *run, const char *bytes, size_t n_bytes, bool is_data) {
    struct value string = jv_marked(jv_empty(KIND_STRING), is_data);
    jstr_add(run, &string, bytes, n_bytes, is_data);
    return string;
}

struct value jstr_own(struct run *run, const char *text) {
    return jstr_new(run, text, strlen(text), false);
}

void jstr_puts(struct run *run, struct value *string, const char *text, bool is_data) {
    jstr_add(run, string, text, strlen(text), is_data);
}

void jstr_add_char(struct run *run, struct value *string, int32_t code, bool is_data) {
    char bytes[4];
    jstr_add(run, string, bytes, utf8_encode(code, bytes), is_data);
}

void jstr_printf(struct run *run, struct value *string, bool is_data, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int n_bytes = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (n_bytes < 0)
        jinja_stop(run, error_no_memory(run->err));
    char *added = grow(run, string, (size_t)n_bytes + 1);
    va_start(args, format);
    vsnprintf(added, (size_t)n_bytes + 1, format, args);
    va_end(args);
    memset(added + string->block->capacity, is_data, (size_t)n_bytes);
    string->size--; /* the NUL */
    string->block->used--;
}

void jstr_repeat(struct run *run, struct value *string, struct value piece, int64_t count) {
    if (count <= 0 || piece.size == 0)
        return;
    /* A count too large for any block stays too large when it is cut to avoid overflow. */
    size_t n_bytes = piece.size * (size_t)(count < UINT32_MAX ? count : UINT32_MAX);
    char *added = grow(run, string, n_bytes), *marks = added + string->block->capacity;
    memcpy(added, jstr_text(piece), piece.size);
    memcpy(marks, jstr_marks(piece), piece.size);
    for (size_t done = piece.size; done < n_bytes; done *= 2) {
        memcpy(added + done, added, min_size(done, n_bytes - done));
        memcpy(marks + done, marks, min_size(done, n_bytes - done));
    }
}

/* ---- Reading ---- */

bool jstr_has_at(struct value string, size_t at, const char *text) {
    const char *bytes = jstr_text(string);
    for (; *text; text++, at++)
        if (at >= string.size || bytes[at] != *text)
            return false;
    return true;
}

bool jstr_is(struct value string, const char *text) {
    return jstr_has_at(string, 0, text) && strlen(text) == string.size;
}

bool jstr_has_data(struct run *run, struct value string) {
    jinja_spend(run, string.size / BYTES_PER_STEP);
    return memchr(jstr_marks(string), true, string.size) != NULL;
}

int32_t jstr_code(struct value string, size_t at) {
    int32_t code = -1;
    if (at < string.size)
        utf8_decode(jstr_text(string) + at, string.size - at, &code);
    return code;
}

size_t jstr_next(struct value string, size_t at) {
    do
        at++;
    while (at < string.size && utf8_is_continuation(jstr_text(string)[at]));
    return at;
}

size_t jstr_previous(struct value string, size_t at) {
    do
        at--;
    while (at > 0 && utf8_is_continuation(jstr_text(string)[at]));
    return at;
}

size_t jstr_length(struct run *run, struct value string) {
    const char *text = jstr_text(string);
    size_t length = 0;
    jinja_spend(run, string.size / BYTES_PER_STEP);
    for (size_t at = 0; at < string.size; at++)
        length += !utf8_is_continuation(text[at]);
    return length;
}

size_t jstr_offset(struct run *run, struct value string, int64_t index) {
    size_t start = index < 0 ? string.size : 0, at = start;
    for (; index > 0 && at < string.size; index--)
        at = jstr_next(string, at);
    for (; index < 0 && at > 0; index++)
        at = jstr_previous(string, at);
    jinja_spend(run, (at > start ? at - start : start - at) / 8);
    return at;
}

size_t jstr_find(struct run *run, struct value string, struct value needle, size_t from) {
    if (from + needle.size > string.size)
        return JSTR_NOT_FOUND;
    if (needle.size == 0)
        return from;
    const char *text = jstr_text(string);
    const char *found = memmem(text + from, string.size - from, jstr_text(needle), needle.size);
    size_t end = found ? (size_t)(found - text) + needle.size : string.size;
    jinja_spend(run, 1 + (end - from) / BYTES_PER_STEP);
    return found ? (size_t)(found - text) : JSTR_NOT_FOUND;
}

size_t jstr_find_last(struct run *run, struct value string, struct value needle) {
    if (needle.size > string.size)
        return JSTR_NOT_FOUND;
    for (size_t at = string.size - needle.size + 1; at-- > 0;) {
        jinja_spend(run, 1 + needle.size / BYTES_PER_STEP);
        if (memcmp(jstr_text(string) + at, jstr_text(needle), needle.size) == 0)
            return at;
    }
    return JSTR_NOT_FOUND;
}

/* ---- Python's operations ---- */

static bool is_among(struct run *run, struct value string, size_t at, struct value chars) {
    jinja_spend(run, 1);
    if (!jv_is_given(chars))
        return jchar_is_space(jstr_code(string, at));
    return jstr_find(run, chars, jv_part(string, at, jstr_next(string, at)), 0) != JSTR_NOT_FOUND;
}

struct value jstr_strip(struct run *run, struct value string, struct value chars, enum side side) {
    size_t from = 0, to = string.size;
    if (jv_is_given(chars))
        jv_string(run, chars);
    while ((side & SIDE_LEFT) && from < to && is_among(run, string, from, chars))
        from = jstr_next(string, from);
    while ((side & SIDE_RIGHT) && from < to &&
           is_among(run, string, jstr_previous(string, to), chars))
        to = jstr_previous(string, to);
    return jv_part(string, from, to);
}

/* Where the space nearest to the given side is. */
static size_t find_space(struct run *run, struct value string, enum side side) {
    struct value spaces = jv_empty(KIND_NONE);
    for (size_t at = 0; side == SIDE_LEFT && at < string.size; at = jstr_next(string, at))
        if (is_among(run, string, at, spaces))
            return at;
    for (size_t at = string.size; side == SIDE_RIGHT && at > 0;) {
        at = jstr_previous(string, at);
        if (is_among(run, string, at, spaces))
            return at;
    }
    return JSTR_NOT_FOUND;
}

struct value jstr_split(struct run *run, struct value string, struct value separator, int64_t count,
                        enum side start) {
    struct value pieces = jv_empty(KIND_LIST);
    bool at_spaces = !jv_is_given(separator);
    if (!at_spaces && jv_string(run, separator).size == 0)
        jinja_fail(run, "cannot split at an empty separator");
    for (int64_t n_cuts = 0;; n_cuts++) {
        if (at_spaces)
            string = jstr_strip(run, string, separator, start);
        size_t at = at_spaces            ? find_space(run, string, start)
                    : start == SIDE_LEFT ? jstr_find(run, string, separator, 0)
                                         : jstr_find_last(run, string, separator);
        if (at == JSTR_NOT_FOUND || n_cuts == count)
            break;
        size_t end = at_spaces ? jstr_next(string, at) : at + separator.size;
        struct value left = jv_part(string, 0, at), right = jstr_from(string, end);
        jlist_add(run, &pieces, start == SIDE_LEFT ? left : right);
        string = start == SIDE_LEFT ? right : left;
    }
    if (string.size > 0 || !at_spaces)
        jlist_add(run, &pieces, string);
    return start == SIDE_LEFT ? pieces : jlist_reversed(run, pieces);
}

struct value jstr_lines(struct run *run, struct value string, bool keep_ends) {
    struct value lines = jv_empty(KIND_LIST);
    size_t from = 0;
    jinja_spend(run, string.size / 2);
    for (size_t at = 0, next; at < string.size; at = next) {
        next = jstr_has_at(string, at, "\r\n") ? at + 2 : jstr_next(string, at);
        if (jchar_ends_line(jstr_code(string, at))) {
            jlist_add(run, &lines, jv_part(string, from, keep_ends ? next : at));
            from = next;
        }
    }
    if (from < string.size)
        jlist_add(run, &lines, jstr_from(string, from));
    return lines;
}

struct value jstr_replace(struct run *run, struct value string, struct value old,
                          struct value replacement, int64_t count) {
    struct value result = jv_part(string, 0, 0);
    size_t copied = 0, from = 0;
    for (int64_t n_done = 0; n_done != count; n_done++) {
        size_t at = jstr_find(run, string, old, from);
        if (at == JSTR_NOT_FOUND)
            break;
        jstr_append(run, &result, jv_part(string, copied, at));
        jstr_append(run, &result, replacement);
        jinja_spend(run, 1);
        copied = at + old.size;
        from = old.size ? copied : jstr_next(string, at);
    }
    jstr_append(run, &result, jstr_from(string, copied));
    return result;
}

struct value jstr_join(struct run *run, struct value separator, struct value strings) {
    struct value result = jv_part(separator, 0, 0);
    jinja_spend(run, strings.size);
    for (size_t i = 0; i < strings.size; i++) {
        if (i > 0)
            jstr_append(run, &result, separator);
        jstr_append(run, &result, jstr_adapt(run, separator, jv_string(run, *jv_at(strings, i))));
    }
    return result;
}

struct value jstr_pad(struct run *run, struct value string, int64_t length, struct value fill,
                      enum side side) {
    int64_t old_length = (int64_t)jstr_length(run, string);
    if (length <= old_length)
        return string;
    int64_t n_fills = length - old_length, n_left = side == SIDE_LEFT ? n_fills : 0;
    if (side == SIDE_BOTH) /* the odd one goes where Python's center() puts it */
        n_left = n_fills / 2 + (n_fills & length & 1);
    struct value result = jv_part(string, 0, 0);
    jstr_repeat(run, &result, fill, n_left);
    jstr_append(run, &result, string);
    jstr_repeat(run, &result, fill, n_fills - n_left);
    return result;
}

struct value jstr_escape(struct run *run, struct value string) {
    static const char *const entities[UINT8_MAX + 1] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&#34;", ['\''] = "&#39;"};
    if (jstr_is_markup(string))
        return string;
    struct value result = {.kind = KIND_STRING, .flavour = FLAVOUR_MARKUP};
    for (size_t at = 0; at < string.size; at++) {
        const char *byte = jstr_text(string) + at, *entity = entities[(uint8_t)*byte];
        jstr_add(run, &result, entity ? entity : byte, entity ? strlen(entity) : 1,
                 jstr_is_data(string, at));
    }
    return result;
}

struct value jstr_adapt(struct run *run, struct value host, struct value piece) {
    return jstr_is_markup(host) ? jstr_escape(run, piece) : piece;
}

struct value jstr_indentation(struct run *run, struct value width) {
    if (width.kind == KIND_STRING)
        return width;
    struct value spaces = jv_empty(KIND_STRING);
    jstr_repeat(run, &spaces, jstr_own(run, " "), jv_integer(run, width));
    return spaces;
}
