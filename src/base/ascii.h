/* ascii: classes of characters and their case, whatever the locale. The C library's functions
 * follow the host program's, and in a Turkish one "I" is not the capital of "i". */
#pragma once

#include "base/util.h"

#include <string.h>

static inline int ascii_lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : (uint8_t)c;
}

/* These take a byte or a code point. */
static inline bool ascii_is_digit(int32_t c) {
    return c >= '0' && c <= '9';
}

static inline bool ascii_is_letter(int32_t c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline bool ascii_is_alnum(int32_t c) {
    return ascii_is_digit(c) || ascii_is_letter(c);
}

/* The four that JSON has. */
static inline bool ascii_is_space(int32_t c) {
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

static inline bool ascii_is_one_of(int32_t c, const char *choices) {
    return c > 0 && c < 0x80 && strchr(choices, c);
}

/* The value of a digit or a letter in bases up to 36, and else 36. */
static inline int ascii_digit_value(int32_t c) {
    return ascii_is_digit(c) ? c - '0' : ascii_is_letter(c) ? (c | 0x20) - 'a' + 10 : 36;
}

/* The value of two hexadecimal digits, or -1. It reads the second only if the first is one. */
static inline int ascii_hex_byte(const char *digits) {
    int high = ascii_digit_value(digits[0]), low = high < 16 ? ascii_digit_value(digits[1]) : high;
    return low < 16 ? 16 * high + low : -1;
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
