/* mask: finds the tokens that can follow a state of an automaton. */
#pragma once

#include "grammar/automaton.h"
#include "grammar/trie.h"

/* Where a walk is on one level of the trie. */
struct mask_level {
    const struct trie_node *next, *end;
    uint32_t state;
};

struct state_mask {
    uint32_t state;
    uint32_t *words; /* the trie's `n_words` */
    bool is_wide;    /* a walk that finds all of it passes a good share of the trie */
};

struct mask_job {
    struct automaton *automaton;
    const struct trie *trie;
    struct mask_level *levels; /* room for the trie's depth plus one */
    size_t work_limit;
    /* Masks of other states, to start from. One may have the words that are to be written. */
    const struct state_mask *earlier;
    size_t n_earlier;
};

/* Fills in the mask of `mask->state`. Returns false, with the mask unfinished, once the automaton's
 * work has passed the limit; the states that it has made then shorten the next try. */
bool mask_compute(const struct mask_job *job, struct state_mask *mask);
