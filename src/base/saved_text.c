#include "base/saved_text.h"

#include "base/utf8.h"

#include <string.h>

#define BEGINS_WITH(text, n_bytes, start)                                                          \
    ((n_bytes) >= sizeof(start) - 1 && memcmp(text, start, sizeof(start) - 1) == 0)

size_t saved_text_mark_bytes(const char *text, size_t n_bytes) {
    return BEGINS_WITH(text, n_bytes, "\xef\xbb\xbf") ? 3 : 0;
}

const char *saved_text_skip_mark(const char *text) {
    return text ? text + saved_text_mark_bytes(text, strnlen(text, 3)) : NULL;
}

static const char *wide_encoding(const char *text, size_t n_bytes) {
    if (BEGINS_WITH(text, n_bytes, "\xff\xfe\0\0") || BEGINS_WITH(text, n_bytes, "\0\0\xfe\xff"))
        return "UTF-32";
    if (BEGINS_WITH(text, n_bytes, "\xff\xfe") || BEGINS_WITH(text, n_bytes, "\xfe\xff"))
        return "UTF-16";
    /* Without a byte order mark, Latin text in UTF-16 shows as a NUL in every other byte. */
    if (n_bytes >= 4 && !text[0] == !text[2] && !text[1] == !text[3] && !text[0] != !text[1])
        return "UTF-16";
    return NULL;
}

isotile_status saved_text_check_width(const char *text, size_t n_bytes, const char *name,
                                      isotile_error *err) {
    const char *encoding = wide_encoding(text, n_bytes);
    return encoding ? error_set(err, ISOTILE_ERR_FORMAT, "%s is %s text; save it as UTF-8", name,
                                encoding)
                    : ISOTILE_OK;
}

isotile_status saved_text_check_utf8(const char *text, size_t n_bytes, const char *name,
                                     isotile_error *err) {
    TRY(saved_text_check_width(text, n_bytes, name, err));
    size_t n_valid = utf8_valid_length(text, n_bytes), line = 1;
    if (n_valid == n_bytes)
        return ISOTILE_OK;
    for (size_t i = 0; i < n_valid; i++)
        line += text[i] == '\n';
    bool has_lines = memchr(text, '\n', n_bytes);
    return error_set(err, ISOTILE_ERR_FORMAT,
                     "%s is not valid UTF-8 (byte 0x%02x %s %zu); save it as UTF-8", name,
                     (uint8_t)text[n_valid], has_lines ? "on line" : "at offset",
                     has_lines ? line : n_valid);
}

void saved_text_clean(struct buf *text, size_t start) {
    if (start >= text->size)
        return;
    char *first = text->data + start, *out = first;
    size_t n_bytes = text->size - start, n_mark = saved_text_mark_bytes(first, n_bytes);
    if (!n_mark && !memchr(first, '\r', n_bytes))
        return;
    bool has_lf = memchr(first, '\n', n_bytes);
    for (size_t at = n_mark; at < n_bytes; at++) {
        char byte = first[at];
        while (byte == '\n' && out > first && out[-1] == '\r')
            out--;
        *out++ = (char)(byte == '\r' && !has_lf ? '\n' : byte);
    }
    buf_truncate(text, (size_t)(out - text->data));
}

isotile_status saved_text_check_secret(const char *secret, const char *name, isotile_error *err) {
    if (!secret)
        return ISOTILE_OK;
    TRY(saved_text_check_width(secret, strlen(secret), name, err));
    const char *extra = saved_text_skip_mark(secret) != secret ? "a byte order mark"
                        : strchr(secret, '\r')                 ? "a carriage return"
                        : strchr(secret, '\n')                 ? "a line break"
                                                               : NULL;
    return extra ? error_set(err, ISOTILE_ERR_INVALID,
                             "%s has %s; if it comes from a file, save that as one line of UTF-8, "
                             "without a byte order mark and with LF line ends",
                             name, extra)
                 : ISOTILE_OK;
}
