/* builder: a tokenizer under construction, which every file format's reader fills in.
 * A reader begins, sets the tokenizer's parts, adds tokens, and hands its status to builder_end. */
#pragma once

#include "text/parts.h"

#define SPACE_MARK "\xe2\x96\x81" /* U+2581, SentencePiece's space */

/* How a token's spelling turns into its text. A zeroed struct leaves it as it is. */
struct decoding {
    bool byte_level;    /* through the byte-level alphabet */
    bool byte_fallback; /* <0xAB> is one byte */
    bool space_between; /* a space goes before each token */
    char space_mark[5]; /* this character, unless empty, is a space */
};

/* SentencePiece's numbers for the types of its pieces, which GGUF shares. */
enum piece_type {
    PIECE_NORMAL = 1,
    PIECE_UNKNOWN,
    PIECE_CONTROL,
    PIECE_USER_DEFINED,
    PIECE_UNUSED,
    PIECE_BYTE
};

struct builder {
    struct tokenizer *tokenizer;
    struct decoding decoding;
    struct added_token *added;
    size_t added_capacity;
    struct vocab added_spellings; /* numbered as `added` */
    size_t added_end;             /* one more than the highest id among them */
    isotile_error *err;
};

isotile_status builder_begin(struct builder *builder, isotile_error *err);

/* If `status` is good, completes the tokenizer and gives it out; errors then name `path`.
 * Releases the builder in any case. */
isotile_status builder_end(struct builder *builder, isotile_status status, const char *path,
                           struct tokenizer **tokenizer);

/* Adds a token that is found by its spelling, or changes its options if it was added before.
 * With NO_TOKEN as its id, it has the id of that spelling, or else the next one. */
isotile_status builder_add_token(struct builder *builder, const char *text, size_t n_bytes,
                                 struct added_token token);

/* Adds the next piece of a numbered list. One that is a control or user-defined piece is also
 * found by its spelling, with the options in `how`. */
isotile_status builder_add_piece(struct builder *builder, const char *text, size_t n_bytes,
                                 int64_t type, struct added_token how);

/* NULL if no added token has this spelling. Lasts until the next is added. */
struct added_token *builder_find_added(const struct builder *builder, const char *text,
                                       size_t n_bytes);

/* The id of an added token or a piece, or NO_TOKEN. */
int32_t builder_find(const struct builder *builder, const char *text, size_t n_bytes);

/* Appends an id to one of the tokenizer's lists, unless it is NO_TOKEN. */
isotile_status builder_push(const struct builder *builder, struct token_list *list, int32_t id);
isotile_status builder_add_end_token(const struct builder *builder, int32_t id);

/* Adds a normalizer step that replaces the matches of a regular expression. */
isotile_status builder_add_replacement(const struct builder *builder, const char *expression,
                                       const char *replacement);

/* Sets up SentencePiece's way with spaces: each becomes SPACE_MARK, and one may be put first. */
isotile_status builder_mark_spaces(struct builder *builder, enum split_prefix prefix);
