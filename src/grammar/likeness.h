/* likeness: how far two states of an automaton allow the same plain text. Within a long repetition
 * each count is a state of its own, and yet their masks differ in the longest tokens at most. */
#pragma once

#include "grammar/automaton.h"

/* A length, up to `most`, such that a plain text of at most that many characters, of which the last
 * may be cut off, can follow either both states or neither. It is the greatest one unless the ways
 * are too many, or the automaton's work passes `work_limit`. */
size_t likeness_length(struct automaton *automaton, uint32_t state, uint32_t other, size_t most,
                       size_t work_limit);
