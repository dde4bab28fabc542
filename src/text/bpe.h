/* bpe: one word to tokens, by joining the best-ranked pair of neighbours until none is left.
 * Ranks come from a list of merges or, as in SentencePiece, from the score of the joined piece.
 * Among equals the leftmost pair goes first. A word of n characters takes O(n log n) time.
 *
 * Start from a zeroed struct, fill `pieces`, add either merges or scores, and call bpe_finish.
 * After that any thread may encode, each with its own scratch. */
#pragma once

#include "text/token_list.h"
#include "text/vocab.h"

enum {
    BPE_DIRECT_CODES = 0x180, /* covers the byte-level alphabet */
    BPE_BATCH = 64
};

struct bpe_merge {
    int32_t left, right, joined;
    uint32_t rank;
};

struct bpe {
    struct vocab pieces;
    int32_t unknown;    /* stands for a character without a piece; NO_TOKEN drops the character */
    bool fuse_unknown;  /* one `unknown` stands for a whole run of such characters */
    bool byte_fallback; /* such a character is spelled in <0xAB> pieces, where they exist */
    bool ignore_merges; /* a word that is itself a piece becomes that piece */

    struct bpe_merge *merges; /* open addressing */
    size_t n_merge_slots, n_merges;
    struct bpe_merge batch[BPE_BATCH]; /* the newest merges, on their way into the table */
    uint32_t *score_ranks;             /* by id; NULL unless ranks come from scores */
    uint8_t *neighbours; /* a hashed set of the pairs of characters that some piece holds */
    int32_t direct_ids[BPE_DIRECT_CODES], byte_ids[256];
};

/* A zeroed struct is ready for use. */
struct bpe_scratch {
    bool avoid_control; /* never join text into a control token */
    struct bpe_symbol *symbols;
    uint64_t *heap;
    size_t symbol_capacity, heap_capacity;
};

/* Call once, with at least the number of merges to come. */
isotile_status bpe_reserve_merges(struct bpe *bpe, size_t n_merges, isotile_error *err);

/* Adds the merge, ranked after all before it, of the first `n_left` bytes with the rest. */
isotile_status bpe_add_merge(struct bpe *bpe, const char *joined, size_t n_left, size_t n_bytes,
                             isotile_error *err);

/* The same for a merge spelled "left right". It takes the space out of `line`. */
isotile_status bpe_add_merge_line(struct bpe *bpe, struct buf *line, isotile_error *err);

/* Once all pieces are there. A higher score joins earlier. A piece with none is never made. */
isotile_status bpe_set_score(struct bpe *bpe, int32_t id, float score, isotile_error *err);

isotile_status bpe_finish(struct bpe *bpe, isotile_error *err);

/* Appends the tokens of valid UTF-8. Returns false if memory runs out. */
bool bpe_encode(const struct bpe *bpe, const char *word, size_t n_bytes,
                struct bpe_scratch *scratch, struct token_list *tokens);

void bpe_hash(const struct bpe *bpe, struct hasher *hasher);
void bpe_scratch_free(struct bpe_scratch *scratch);
void bpe_free(struct bpe *bpe);
