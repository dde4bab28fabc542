#include "cli/print.h"

#include "base/file.h"
#include "base/utf8.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

isotile_status print_bytes(const char *bytes, size_t n_bytes, isotile_error *err) {
    int failure = write_all(STDOUT_FILENO, bytes, n_bytes);
    if (failure == EPIPE)
        return error_set(err, ISOTILE_ERR_CANCELLED, "standard output was closed");
    return failure ? file_error(err, "write to", "standard output", failure) : ISOTILE_OK;
}

isotile_status print_object(struct buf *json, isotile_error *err) {
    buf_puts(json, "}\n");
    return print_buf(json, err);
}

isotile_status print_buf(struct buf *text, isotile_error *err) {
    isotile_status status =
        text->failed ? error_no_memory(err) : print_bytes(text->data, text->size, err);
    buf_free(text);
    return status;
}

isotile_status print_untrusted(const char *text, size_t n_bytes, isotile_error *err) {
    if (!isatty(STDOUT_FILENO))
        return print_bytes(text, n_bytes, err);
    struct buf shown = {0};
    for (size_t at = 0, length; at < n_bytes; at += length) {
        int32_t code;
        length = utf8_decode(text + at, n_bytes - at, &code);
        if (code < 0)
            buf_puts(&shown, UTF8_REPLACEMENT);
        else if (code == '\n' || code == '\t' || (code >= ' ' && code < 0x7f) || code >= 0xa0)
            buf_append(&shown, text + at, length);
        else if (code != '\r') /* half of a line end, which would only be noise */
            buf_printf(&shown, "\\x%02x", (unsigned)code);
    }
    return print_buf(&shown, err);
}

void print_note(const char *format, ...) {
    isotile_error note;
    char text[2 * sizeof note.message];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    error_write(&note, ISOTILE_OK, "%s", text);
    fprintf(stderr, "%s\n", note.message);
}
