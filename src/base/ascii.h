/* ascii: letters and their case, whatever the locale. The C library's functions follow the host
 * program's, and in a Turkish one "I" is not the capital of "i". */
#pragma once

#include "base/util.h"

static inline int ascii_lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : (uint8_t)c;
}

static inline bool ascii_is_alnum(char c) {
    return (c >= '0' && c <= '9') || (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z');
}

/* As strncasecmp and strcasecmp. */
static inline int ascii_compare_n(const char *a, const char *b, size_t n_bytes) {
    for (size_t i = 0; i < n_bytes; i++)
        if (!a[i] || ascii_lower(a[i]) != ascii_lower(b[i]))
            return ascii_lower(a[i]) - ascii_lower(b[i]);
    return 0;
}

static inline int ascii_compare(const char *a, const char *b) {
    return ascii_compare_n(a, b, SIZE_MAX);
}
