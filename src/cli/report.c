#include "cli/report.h"

#include "base/utf8.h"
#include "cli/print.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void report_key(struct buf *out, const char *key) {
    buf_printf(out, "%s\"%s\": ", out->size ? ", " : "{", key);
}

void report_count(struct buf *out, const char *key, uint64_t value) {
    report_key(out, key);
    buf_printf(out, "%" PRIu64, value);
}

/* A float is widened first, so it reads back exactly as either type. The point is a point because
 * the program never sets LC_NUMERIC. */
static void append_real(struct buf *out, double value) {
    char text[32] = "null";
    for (int n_digits = DBL_DIG; isfinite(value) && n_digits <= DBL_DECIMAL_DIG; n_digits++) {
        snprintf(text, sizeof text, "%.*g", n_digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    buf_printf(out, "%s%s", text, text[strspn(text, "-0123456789")] ? "" : ".0");
}

void report_real(struct buf *out, const char *key, double value) {
    report_key(out, key);
    append_real(out, value);
}

void report_text(struct buf *out, const char *key, const char *text, size_t n_bytes) {
    report_key(out, key);
    buf_putc(out, '"');
    for (size_t at = 0, length; at < n_bytes; at += length) {
        int32_t code;
        length = utf8_decode(text + at, n_bytes - at, &code);
        if (code < 0)
            buf_puts(out, UTF8_REPLACEMENT);
        else if (code == '"' || code == '\\' || code == '\n')
            buf_printf(out, "\\%c", code == '\n' ? 'n' : code);
        else if (code < ' ' || (code >= 0x7f && code < 0xa0))
            buf_printf(out, "\\u%04x", (unsigned)code);
        else
            buf_append(out, text + at, length);
    }
    buf_putc(out, '"');
}

void report_string(struct buf *out, const char *key, const char *text) {
    report_text(out, key, text, strlen(text));
}

void report_tokens(struct buf *out, const int32_t *tokens, size_t n_tokens) {
    buf_putc(out, '[');
    for (size_t i = 0; i < n_tokens; i++)
        buf_printf(out, "%s%" PRId32, i ? ", " : "", tokens[i]);
    buf_putc(out, ']');
}

void report_floats(struct buf *out, const float *values, size_t n_values) {
    buf_putc(out, '[');
    for (size_t i = 0; i < n_values; i++) {
        buf_puts(out, i ? ", " : "");
        append_real(out, values[i]);
    }
    buf_putc(out, ']');
}

isotile_status report_print(struct buf *out, isotile_error *err) {
    buf_puts(out, "}\n");
    return print_buf(out, err);
}
