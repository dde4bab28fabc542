/* mask: finds the tokens that can follow a state of an automaton. */
#pragma once

#include "grammar/automaton.h"
#include "grammar/trie.h"

/* Where a walk is on one level of the trie. */
struct mask_level {
    const struct trie_node *next, *end;
    uint32_t state;
};

/* Writes the trie's `n_words`. `levels` has room for its depth plus one. Returns false, with the
 * mask unfinished, once the automaton's work has passed `work_limit`; the states that it has made
 * then shorten the next try. */
bool mask_compute(struct automaton *automaton, const struct trie *trie, uint32_t state,
                  struct mask_level *levels, size_t work_limit, uint32_t *mask);
