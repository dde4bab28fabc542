/* grammar: a program for one tokenizer, shared by all who use it. Any thread may. It borrows the
 * trie. */
#pragma once

#include "grammar/program.h"
#include "grammar/trie.h"

#include <stdatomic.h>

struct grammar {
    struct program program;
    const struct trie *trie;
    _Atomic size_t n_users;
    void (*destroy)(struct grammar *grammar); /* its maker's; it frees the program too */
};

/* A grammar, and the root from which a reply begins. */
struct grammar_start {
    struct grammar *grammar;
    uint32_t entry;
};

static inline struct grammar *grammar_retain(struct grammar *grammar) {
    grammar->n_users++;
    return grammar;
}

static inline void grammar_release(struct grammar *grammar) {
    if (grammar && --grammar->n_users == 0)
        grammar->destroy(grammar);
}
