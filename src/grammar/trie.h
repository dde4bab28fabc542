/* trie: a tokenizer's text tokens as a tree of their bytes, so that a mask rules out all tokens
 * with one start at once. Control and end tokens are not in it.
 *
 * Nearly all tokens are plain: a few characters that can stand in a JSON string or a line of text.
 * Where a grammar takes any plain text of some length, a ready-made mask stands for all those
 * tokens, and only the others are looked at.
 *
 * A trie does not change, so any thread may use it. It borrows the tokenizer. */
#pragma once

#include "grammar/expr.h"
#include "text/tokenizer.h"

enum {
    TRIE_MOST_PLAIN = 32,
    TRIE_LONG_PLAIN = 254,
    TRIE_NOT_PLAIN = 255
};

extern const struct charset trie_plain_chars;

struct trie_node {
    uint8_t byte;
    uint8_t n_plain; /* the most characters of a token here or below, if all those are plain */
    uint16_t n_children;
    uint32_t first_child; /* children are in falling order of n_plain */
    uint32_t token;       /* `no_token` if none ends here */
};

/* Two tokens of the same bytes. Only the first is in a node. */
struct trie_twins {
    uint32_t first, second;
};

struct trie {
    const struct tokenizer *tokenizer;
    size_t n_words;          /* of a mask */
    uint32_t no_token;       /* a bit of a mask that no token has */
    struct trie_node *nodes; /* the root, and then level by level */
    size_t depth;
    struct trie_twins *twins;
    size_t n_twins;
    uint32_t *plain_masks; /* for each length up to TRIE_MOST_PLAIN: the plain tokens within it */
    uint32_t *usable;      /* the mask of all tokens that have bytes and are no end tokens */
    struct byte_set bytes; /* those that are in some token */
    struct token_list controls;
};

isotile_status trie_create(const struct tokenizer *tokenizer, struct trie **trie,
                           isotile_error *err);
void trie_destroy(struct trie *trie);

/* The token that is spelled so, or -1. */
int32_t trie_find(const struct trie *trie, struct span text);
int32_t trie_find_control(const struct trie *trie, struct span text);

static inline size_t mask_words(size_t n_tokens) {
    return div_up(n_tokens, 32);
}

static inline bool mask_has(const uint32_t *mask, size_t token) {
    return mask[token / 32] >> token % 32 & 1;
}

static inline void mask_add(uint32_t *mask, size_t token) {
    mask[token / 32] |= (uint32_t)1 << token % 32;
}

static inline void mask_remove(uint32_t *mask, size_t token) {
    mask[token / 32] &= ~((uint32_t)1 << token % 32);
}
