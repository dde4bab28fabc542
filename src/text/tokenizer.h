/* tokenizer: text to token ids and back, by byte-level or SentencePiece BPE.
 * A tokenizer does not change after loading, so any thread may use it. It borrows nothing. */
#pragma once

#include "base/hash.h"
#include "formats/gguf.h"

struct tokenizer;

/* A zeroed struct is an empty list. The owner frees `ids`. */
struct token_list {
    int32_t *ids;
    size_t n_ids, capacity;
};

isotile_status tokenizer_from_folder(const char *folder, struct tokenizer **tokenizer,
                                     isotile_error *err);
isotile_status tokenizer_from_gguf(const struct gguf *gguf, struct tokenizer **tokenizer,
                                   isotile_error *err);
void tokenizer_destroy(struct tokenizer *tokenizer);

/* Appends the tokens of UTF-8 text. `flags` are ISOTILE_ADD_SPECIAL and ISOTILE_PARSE_SPECIAL.
 * `is_data` is NULL or has one entry for each byte of the text: a control token is not recognised
 * where it would cover a byte whose entry is nonzero. */
isotile_status tokenizer_encode(const struct tokenizer *tokenizer, const char *text, size_t n_bytes,
                                const uint8_t *is_data, uint32_t flags, struct token_list *tokens,
                                isotile_error *err);

/* Appends the text of a whole sequence as valid UTF-8, with control tokens spelled out. */
isotile_status tokenizer_decode(const struct tokenizer *tokenizer, const int32_t *ids, size_t n_ids,
                                struct buf *text, isotile_error *err);

/* One more than the highest id. */
size_t tokenizer_size(const struct tokenizer *tokenizer);

/* The raw bytes that a token adds in the middle of a text. An id without a token has none. */
const char *tokenizer_bytes(const struct tokenizer *tokenizer, int32_t id, size_t *n_bytes);

bool tokenizer_is_control(const struct tokenizer *tokenizer, int32_t id);

/* -1 if the tokenizer names no such token. */
int32_t tokenizer_bos(const struct tokenizer *tokenizer);

/* The tokens that the tokenizer's own files mark as ending a text or a turn. */
const int32_t *tokenizer_end_tokens(const struct tokenizer *tokenizer, size_t *n_tokens);

/* Adds all that decides how text and ids map to each other. */
void tokenizer_hash(const struct tokenizer *tokenizer, struct hasher *hasher);
