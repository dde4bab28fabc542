/* interner: numbers distinct keys, each a run of words, from 0 in the order of their arrival.
 * A zeroed struct is empty. One thread at a time. */
#pragma once

#include "base/util.h"

#define INTERN_FAILED UINT32_MAX

struct interner {
    uint32_t *words, *ends;
    size_t n_keys, word_capacity, key_capacity;
    struct interner_slot *slots;
    size_t n_slots;
};

/* The key's number, which is the old `n_keys` if it is new. INTERN_FAILED if memory runs out. The
 * key may not lie in the interner. */
uint32_t interner_add(struct interner *interner, const uint32_t *key, size_t n_words);

/* The pointer lasts until the next key is added. */
static inline const uint32_t *interner_key(const struct interner *interner, uint32_t number,
                                           size_t *n_words) {
    size_t start = number ? interner->ends[number - 1] : 0;
    *n_words = interner->ends[number] - start;
    return interner->words + start;
}

size_t interner_bytes(const struct interner *interner);
void interner_free(struct interner *interner);
