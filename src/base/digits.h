/* digits: whole numbers in decimal, with no sign and no white space, which strtoull would take. */
#pragma once

#include "base/ascii.h"

/* Returns where the digits end. NULL if the text begins with none, or they pass 64 bits. */
static inline const char *digits_read(const char *text, uint64_t *value) {
    const char *at = text;
    for (*value = 0; ascii_is_digit(*at); at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *at - '0', value))
            return NULL;
    return at > text ? at : NULL;
}

/* Whether the whole text is a number of at most `most`. */
static inline bool digits_parse(const char *text, uint64_t most, uint64_t *value) {
    const char *end = digits_read(text, value);
    return end && !*end && *value <= most;
}
