/* tokenizer: text to token ids and back, by byte-level or SentencePiece BPE.
 * A tokenizer does not change after loading, so any thread may use it. It borrows nothing. */
#pragma once

#include "base/hash.h"
#include "formats/gguf.h"
#include "text/token_list.h"

struct tokenizer;

/* Reads tokenizer.json, or else vocab.json with merges.txt, or else tokenizer.model, and then what
 * tokenizer_config.json adds. */
isotile_status tokenizer_from_folder(const char *folder, struct tokenizer **tokenizer,
                                     isotile_error *err);
isotile_status tokenizer_from_gguf(const struct gguf *gguf, struct tokenizer **tokenizer,
                                   isotile_error *err);
void tokenizer_destroy(struct tokenizer *tokenizer);

/* Appends the tokens of UTF-8 text. `flags` are ISOTILE_ADD_SPECIAL and ISOTILE_PARSE_SPECIAL.
 * `is_data` is NULL or has one entry for each byte of the text: a control token is not recognised
 * where it would cover a byte whose entry is nonzero. A failure leaves the list as it was. */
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

/* Appends the raw bytes that a token adds as the first of a text, where SentencePiece drops the
 * space that encoding put there. */
void tokenizer_append_first(const struct tokenizer *tokenizer, int32_t id, struct buf *out);

bool tokenizer_is_control(const struct tokenizer *tokenizer, int32_t id);

/* -1 if the tokenizer names no such token. */
int32_t tokenizer_bos(const struct tokenizer *tokenizer);

/* The tokens that the tokenizer's own files mark as ending a text or a turn. */
const int32_t *tokenizer_end_tokens(const struct tokenizer *tokenizer, size_t *n_tokens);

/* Adds all that decides how text and ids map to each other. */
void tokenizer_hash(const struct tokenizer *tokenizer, struct hasher *hasher);
