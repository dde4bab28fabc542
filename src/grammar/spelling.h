/* spelling: characters as bytes.
 *
 * Within a JSON string, a character is written as itself wherever JSON allows that, so a pattern or
 * a constant has one spelling. Only where any character beyond ASCII may stand can those also be
 * escaped, and where any character at all may stand, every escape is allowed. */
#pragma once

#include "grammar/expr.h"

/* One character of the set, as an expression of bytes. */
struct expr *spell_chars(struct draft *draft, struct charset set, enum spelling spelling);

/* A JSON string with its quotes. */
struct span spell_json_string(struct draft *draft, struct span text);

/* Characters whose UTF-8 is all the ways to take one byte from each range. */
struct utf8_block {
    size_t n_bytes;
    uint8_t first[4], last[4];
};
typedef LIST_OF(struct utf8_block) utf8_block_list;

utf8_block_list spell_utf8_blocks(struct draft *draft, struct charset set);
