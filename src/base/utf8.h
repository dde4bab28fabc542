/* utf8: strict decoding (no surrogates, no overlong forms) and encoding. */
#pragma once

#include "base/util.h"

enum {
    UTF8_INVALID = -1,  /* bytes that begin no character */
    UTF8_TRUNCATED = -2 /* the start of a character that the end of the text cuts off */
};

#define UTF8_REPLACEMENT "\xef\xbf\xbd"

static inline bool utf8_is_continuation(char byte) {
    return (byte & 0xc0) == 0x80;
}

/* Decodes the first character of non-empty text and returns its length. For broken text, `*code`
 * is one of the values above and the length is that of the bytes that one U+FFFD replaces. */
size_t utf8_decode(const char *text, size_t n_bytes, int32_t *code);

size_t utf8_encode(int32_t code, char out[4]);

/* The length of the longest valid prefix: `n_bytes` if all of the text is valid. */
size_t utf8_valid_length(const char *text, size_t n_bytes);
