#include "base/json_cursor.h"

#include "base/ascii.h"
#include "base/utf8.h"

#include <string.h>

char cursor_peek(struct json_cursor *cursor) {
    while (cursor->at < cursor->end && ascii_is_space(*cursor->at))
        cursor->at++;
    return (char)(cursor->at < cursor->end ? *cursor->at : '\0');
}

bool cursor_take(struct json_cursor *cursor, char wanted) {
    bool found = cursor_peek(cursor) == wanted;
    if (found)
        cursor->at++;
    return found;
}

/* Reads "\uXXXX", or else returns -1. */
static int32_t read_code_unit(struct json_cursor *cursor) {
    const char *at = cursor->at;
    if (cursor->end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int high = ascii_hex_byte(at + 2), low = ascii_hex_byte(at + 4);
    if (high < 0 || low < 0)
        return -1;
    cursor->at += 6;
    return high << 8 | low;
}

static bool read_escape(struct json_cursor *cursor, struct buf *out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter =
        cursor->end - cursor->at > 1 ? memchr(letters, cursor->at[1], sizeof letters - 1) : NULL;
    if (letter) {
        buf_putc(out, meanings[letter - letters]);
        cursor->at += 2;
        return true;
    }
    int32_t code = read_code_unit(cursor);
    if (code >= 0xd800 && code <= 0xdfff) {
        int32_t low = read_code_unit(cursor);
        bool is_pair = code < 0xdc00 && low >= 0xdc00 && low <= 0xdfff;
        code = is_pair ? 0x10000 + (code - 0xd800) * 0x400 + (low - 0xdc00) : -1;
    }
    if (code < 0)
        return false;
    char bytes[4];
    buf_append(out, bytes, utf8_encode(code, bytes));
    return true;
}

bool cursor_string(struct json_cursor *cursor, struct buf *out) {
    if (!cursor_take(cursor, '"'))
        return false;
    for (;;) {
        const char *stop = cursor->at;
        while (stop < cursor->end && *stop != '"' && *stop != '\\' && (uint8_t)*stop >= ' ')
            stop++;
        buf_append(out, cursor->at, (size_t)(stop - cursor->at));
        cursor->at = stop;
        if (stop < cursor->end && *stop == '"')
            return cursor_take(cursor, '"');
        if (stop == cursor->end || *stop != '\\' || !read_escape(cursor, out))
            return false;
    }
}

bool cursor_index(struct json_cursor *cursor, size_t *value) {
    cursor_peek(cursor);
    const char *start = cursor->at;
    for (*value = 0; cursor->at < cursor->end && ascii_is_digit(*cursor->at); cursor->at++)
        if (!checked_mul(*value, 10, value) ||
            !checked_add(*value, (size_t)(*cursor->at - '0'), value))
            *value = SIZE_MAX;
    char next = cursor_peek(cursor);
    return cursor->at > start && next != '.' && next != 'e' && next != 'E';
}

static bool skip_string(struct json_cursor *cursor) {
    for (const char *at = cursor->at + 1; at < cursor->end; at++) {
        if (*at == '"') {
            cursor->at = at + 1;
            return true;
        }
        at += *at == '\\' && at + 1 < cursor->end;
    }
    return false;
}

bool cursor_skip(struct json_cursor *cursor, struct json_cursor *value, size_t *n_items) {
    size_t depth = 0;
    cursor_peek(cursor);
    value->at = cursor->at;
    *n_items = 0;
    for (char next; (next = cursor_peek(cursor));) {
        bool closes = next == ']' || next == '}';
        if (!depth && (closes || next == ','))
            break;
        *n_items += depth == 1 && !closes && (next == ',' || !*n_items);
        depth += (size_t)(next == '[' || next == '{') - closes;
        if (next != '"')
            cursor->at++;
        else if (!skip_string(cursor))
            return false;
    }
    value->end = cursor->at;
    return !depth && value->end > value->at;
}
