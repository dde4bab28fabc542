/* unicode: facts about characters, as the `tokenizers` library has them.
 * Its patterns follow Unicode 16 and its normal forms Unicode 9. The system's libraries follow
 * other versions, and the tables here make up the difference. */
#pragma once

#include "base/buf.h"

/* The circled and squared letters, which are alphabetic though their category is a symbol's. */
#define UNICODE_ALPHABETIC_SYMBOLS                                                                 \
    "\\x{24b6}-\\x{24e9}\\x{1f130}-\\x{1f149}\\x{1f150}-\\x{1f169}\\x{1f170}-\\x{1f189}"

/* The characters of the Digits pre-tokenizer, which follows Unicode 17. */
#define UNICODE_NUMERIC "[\\p{N}\\x{11de0}-\\x{11de9}\\x{16ff4}-\\x{16ff6}]"

/* Those of the Punctuation pre-tokenizer: ASCII's, and what an old Unicode calls punctuation. */
#define UNICODE_PUNCTUATION                                                                        \
    "[!-/:-@\\[-`{-~\\p{P}\\x{166d}\\x{111c9}&&[^\\x{61d}\\x{9fd}\\x{a76}\\x{c77}\\x{c84}"         \
    "\\x{1b4e}-\\x{1b4f}\\x{1b7d}-\\x{1b7f}\\x{2e43}-\\x{2e4f}\\x{2e52}-\\x{2e5d}\\x{10d6e}"       \
    "\\x{10ead}\\x{10f55}-\\x{10f59}\\x{10f86}-\\x{10f89}\\x{113d4}-\\x{113d5}"                    \
    "\\x{113d7}-\\x{113d8}\\x{1144b}-\\x{1144f}\\x{1145a}-\\x{1145b}\\x{1145d}"                    \
    "\\x{11660}-\\x{1166c}\\x{116b9}\\x{1183b}\\x{11944}-\\x{11946}\\x{119e2}"                     \
    "\\x{11a3f}-\\x{11a46}\\x{11a9a}-\\x{11a9c}\\x{11a9e}-\\x{11aa2}\\x{11b00}-\\x{11b09}"         \
    "\\x{11be1}\\x{11c41}-\\x{11c45}\\x{11c70}-\\x{11c71}\\x{11ef7}-\\x{11ef8}"                    \
    "\\x{11f43}-\\x{11f4f}\\x{11fff}\\x{12ff1}-\\x{12ff2}\\x{16d6d}-\\x{16d6f}"                    \
    "\\x{16e97}-\\x{16e9a}\\x{16fe2}\\x{1e5ff}\\x{1e95e}-\\x{1e95f}]]"

bool unicode_is_space(int32_t code);
bool unicode_is_word(int32_t code);
int32_t unicode_to_lower(int32_t code);

/* These take valid UTF-8 and a position between two characters. */
int32_t unicode_before(const char *text, size_t at);
size_t unicode_skip_spaces(const char *text, size_t at, size_t end);
size_t unicode_skip_spaces_back(const char *text, size_t at, size_t start);

/* Whether valid UTF-8 holds a character newer than Unicode 14, which PCRE2 10.40 has. */
bool unicode_has_recent(const char *text, size_t n_bytes);

/* Appends such characters of a general category, or of the script "Han", as bracket ranges. */
void unicode_list_recent(const char *property, struct buf *out);

/* Whether the normal forms must leave a character alone, and not join or reorder across it. */
bool unicode_is_inert(int32_t code);

/* Appends bytes as valid UTF-8, with U+FFFD for each broken sequence, and returns how many it took.
 * Unless `is_final`, it leaves a character that the end of the bytes cuts off. */
size_t unicode_repair(const char *bytes, size_t n_bytes, bool is_final, struct buf *out);
