/* vocab: byte strings numbered by id, and ids found by their string.
 * All strings share one allocation. Ids may have gaps. A zeroed struct is an empty vocabulary. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/hash.h"

enum {
    VOCAB_MAX_IDS = 1 << 22, /* sixteen times the largest vocabulary in use */
    NO_TOKEN = -1
};

enum token_kind {
    TOKEN_ABSENT,
    TOKEN_NORMAL,
    TOKEN_BYTE,  /* SentencePiece's <0xAB> */
    TOKEN_ADDED, /* found in the text before it is split */
    TOKEN_CONTROL
};

struct vocab_entry {
    uint32_t offset;
    uint16_t n_bytes;
    uint8_t kind; /* enum token_kind */
};

struct vocab {
    struct buf bytes;
    struct vocab_entry *entries;
    size_t n_ids, capacity; /* n_ids is one more than the highest id */
    uint32_t *slots;        /* open addressing; 0 is a free slot */
    size_t n_slots, n_indexed;
    bool has_repeats; /* some findable string has two ids */
};

/* Makes room for `n_tokens` calls of vocab_add. Optional. */
isotile_status vocab_reserve(struct vocab *vocab, size_t n_tokens, isotile_error *err);

/* Gives an id its string, without making it findable. */
isotile_status vocab_set(struct vocab *vocab, size_t id, const char *text, size_t n_bytes,
                         enum token_kind kind, isotile_error *err);

/* Gives a new id its string. Of two ids with one string, vocab_find gives the later. */
isotile_status vocab_add(struct vocab *vocab, size_t id, const char *text, size_t n_bytes,
                         enum token_kind kind, isotile_error *err);

/* NO_TOKEN if there is none. */
int32_t vocab_find(const struct vocab *vocab, const char *text, size_t n_bytes);

static inline enum token_kind vocab_kind(const struct vocab *vocab, int32_t id) {
    return id >= 0 && (size_t)id < vocab->n_ids ? vocab->entries[id].kind : TOKEN_ABSENT;
}

/* Not NUL-terminated. Empty for any id without a token. */
static inline const char *vocab_text(const struct vocab *vocab, int32_t id, size_t *n_bytes) {
    bool exists = vocab_kind(vocab, id) != TOKEN_ABSENT;
    *n_bytes = exists ? vocab->entries[id].n_bytes : 0;
    return exists ? vocab->bytes.data + vocab->entries[id].offset : "";
}

void vocab_hash(const struct vocab *vocab, struct hasher *hasher);
void vocab_free(struct vocab *vocab);
