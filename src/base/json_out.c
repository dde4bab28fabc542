#include "base/json_out.h"

#include "base/c_locale.h"
#include "base/utf8.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A value is followed by a comma. White space counts as what comes before a new document. */
static void separate(struct buf *out) {
    if (out->size > 0 && !strchr("{[: \n", out->data[out->size - 1]))
        buf_putc(out, ',');
}

static void append_string(struct buf *out, const char *text, size_t n_bytes) {
    buf_putc(out, '"');
    for (size_t at = 0, length; at < n_bytes; at += length) {
        int32_t code;
        length = utf8_decode(text + at, n_bytes - at, &code);
        /* Terminals act on the C1 controls, and some readers of lines split at the separators. */
        bool is_unsafe = (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029;
        if (code < 0)
            buf_puts(out, UTF8_REPLACEMENT);
        else if (code == '"' || code == '\\' || code == '\n')
            buf_printf(out, "\\%c", code == '\n' ? 'n' : code);
        else if (code < ' ' || is_unsafe)
            buf_printf(out, "\\u%04x", (unsigned)code);
        else
            buf_append(out, text + at, length);
    }
    buf_putc(out, '"');
}

void json_out_key(struct buf *out, const char *key) {
    separate(out);
    if (key)
        buf_printf(out, "\"%s\":", key);
}

void json_out_begin(struct buf *out, const char *key, char bracket) {
    json_out_key(out, key);
    buf_putc(out, bracket);
}

void json_out_raw(struct buf *out, const char *key, const char *json) {
    json_out_key(out, key);
    buf_puts(out, json);
}

void json_out_count(struct buf *out, const char *key, uint64_t value) {
    json_out_key(out, key);
    buf_printf(out, "%" PRIu64, value);
}

void json_out_integer(struct buf *out, const char *key, int64_t value) {
    json_out_key(out, key);
    buf_printf(out, "%" PRId64, value);
}

void json_out_real(struct buf *out, const char *key, double value) {
    char text[32] = "null";
    locale_t callers = c_locale_enter();
    for (int n_digits = DBL_DIG; isfinite(value) && n_digits <= DBL_DECIMAL_DIG; n_digits++) {
        snprintf(text, sizeof text, "%.*g", n_digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    c_locale_leave(callers);
    json_out_raw(out, key, text);
    buf_puts(out, text[strspn(text, "-0123456789")] ? "" : ".0");
}

void json_out_text(struct buf *out, const char *key, const char *text, size_t n_bytes) {
    json_out_key(out, key);
    append_string(out, text, n_bytes);
}

void json_out_string(struct buf *out, const char *key, const char *text) {
    if (text)
        json_out_text(out, key, text, strlen(text));
    else
        json_out_raw(out, key, "null");
}

void json_out_base64(struct buf *out, const char *key, const char *prefix, const void *bytes,
                     size_t n_bytes) {
    json_out_raw(out, key, "\"");
    buf_puts(out, prefix);
    size_t n_room = sodium_base64_encoded_len(n_bytes, sodium_base64_VARIANT_ORIGINAL);
    char *text = buf_extend(out, n_room);
    if (!text)
        return;
    sodium_bin2base64(text, n_room, bytes, n_bytes, sodium_base64_VARIANT_ORIGINAL);
    text[n_room - 1] = '"'; /* in place of the NUL */
}

void json_out_tokens(struct buf *out, const char *key, const int32_t *tokens, size_t n_tokens) {
    json_out_begin(out, key, '[');
    for (size_t i = 0; i < n_tokens; i++)
        json_out_integer(out, NULL, tokens[i]);
    buf_putc(out, ']');
}

void json_out_move_text(struct buf *out, const char *key, struct buf *text) {
    json_out_text(out, key, text->data, text->size);
    out->failed |= text->failed;
    buf_truncate(text, 0);
}

void json_out_array(struct buf *out, const char *key, const struct buf *elements) {
    json_out_begin(out, key, '[');
    buf_append(out, elements->data, elements->size);
    buf_putc(out, ']');
    out->failed |= elements->failed;
}

void json_out_move_array(struct buf *out, const char *key, struct buf *elements) {
    json_out_array(out, key, elements);
    buf_truncate(elements, 0);
}
