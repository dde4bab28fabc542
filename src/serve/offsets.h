/* offsets: where tokens begin in their text, in characters. A token that continues a character is
 * at that character, and broken bytes count as the U+FFFD that the text has for them. */
#pragma once

#include "base/util.h"

/* A zeroed struct is at the start of a text. */
struct offsets {
    size_t n_characters; /* an unfinished one included */
    char unfinished[4];
    size_t n_unfinished;
};

/* Moves past a token's bytes, and returns its offset. */
size_t offsets_add(struct offsets *offsets, const char *bytes, size_t n_bytes);
