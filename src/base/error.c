#include "base/error.h"

#include "base/c_locale.h"
#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void make_printable(char *message) {
    size_t n_bytes = strlen(message);
    for (size_t at = 0; at < n_bytes;) {
        int32_t code;
        size_t length = utf8_decode(message + at, n_bytes - at, &code);
        if (code == '\n' || code == '\t' || code == '\r')
            message[at] = ' ';
        else if (code < 0x20 || (code >= 0x7f && code < 0xa0))
            memset(message + at, '?', length);
        at += length;
    }
}

void error_write(isotile_error *err, isotile_status status, const char *format, ...) {
    if (!err)
        return;
    char message[sizeof err->message]; /* an argument may be the old message */
    va_list args;
    va_start(args, format);
    locale_t callers = c_locale_enter();
    vsnprintf(message, sizeof message, format, args);
    c_locale_leave(callers);
    va_end(args);
    make_printable(message);
    err->status = status;
    memcpy(err->message, message, strlen(message) + 1);
}

void error_prefix(isotile_error *err, const char *format, ...) {
    if (!err)
        return;
    char context[sizeof err->message / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    error_write(err, err->status, "%s: %s", context, err->message);
}

struct human_size human_size(uint64_t n_bytes) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB", "EB"};
    size_t unit = 0;
    uint64_t scale = 1;
    while (n_bytes / scale >= 1000) {
        scale *= 1000;
        unit++;
    }
    struct human_size size;
    unsigned whole = (unsigned)(n_bytes / scale % 1000);
    if (unit == 0)
        snprintf(size.text, sizeof size.text, "%u bytes", whole);
    else
        snprintf(size.text, sizeof size.text, "%u.%u %s", whole,
                 (unsigned)(n_bytes / (scale / 10) % 10), units[unit]);
    return size;
}
