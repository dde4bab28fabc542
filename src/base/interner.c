#include "base/interner.h"

#include "base/buf.h"

#include <stdlib.h>
#include <string.h>

struct interner_slot {
    uint32_t hash;
    uint32_t successor; /* the key's number plus one; 0 in a free slot */
};

static uint32_t hash_words(const uint32_t *words, size_t n_words) {
    uint64_t hash = n_words;
    for (size_t i = 0; i < n_words; i++)
        hash = ((hash << 23 | hash >> 41) ^ words[i]) * 0x9e3779b97f4a7c15u;
    return (uint32_t)(hash >> 32);
}

static size_t used_words(const struct interner *interner) {
    return interner->n_keys ? interner->ends[interner->n_keys - 1] : 0;
}

static bool grow(struct interner *interner) {
    size_t n_slots = max_size(32, 2 * interner->n_slots);
    struct interner_slot *slots = calloc(n_slots, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < interner->n_slots; i++) {
        size_t at = interner->slots[i].hash & (n_slots - 1);
        if (!interner->slots[i].successor)
            continue;
        while (slots[at].successor)
            at = (at + 1) & (n_slots - 1);
        slots[at] = interner->slots[i];
    }
    free(interner->slots);
    interner->slots = slots;
    interner->n_slots = n_slots;
    return true;
}

uint32_t interner_add(struct interner *interner, const uint32_t *key, size_t n_words) {
    if (2 * interner->n_keys >= interner->n_slots && !grow(interner))
        return INTERN_FAILED;
    uint32_t hash = hash_words(key, n_words);
    size_t last = interner->n_slots - 1, at = hash & last;
    for (; interner->slots[at].successor; at = (at + 1) & last) {
        if (interner->slots[at].hash != hash)
            continue;
        size_t n_other;
        const uint32_t *other = interner_key(interner, interner->slots[at].successor - 1, &n_other);
        if (n_other == n_words && (n_words == 0 || memcmp(other, key, n_words * sizeof *key) == 0))
            return interner->slots[at].successor - 1;
    }
    size_t start = used_words(interner), end = start + n_words;
    if (end >= UINT32_MAX || !ARRAY_RESERVE(interner->words, interner->word_capacity, end + 1) ||
        !ARRAY_RESERVE(interner->ends, interner->key_capacity, interner->n_keys + 1))
        return INTERN_FAILED;
    if (n_words > 0)
        memcpy(interner->words + start, key, n_words * sizeof *key);
    interner->ends[interner->n_keys++] = (uint32_t)end;
    interner->slots[at] = (struct interner_slot){hash, (uint32_t)interner->n_keys};
    return (uint32_t)interner->n_keys - 1;
}

size_t interner_bytes(const struct interner *interner) {
    return (used_words(interner) + interner->n_keys) * sizeof(uint32_t) +
           interner->n_slots * sizeof *interner->slots;
}

void interner_free(struct interner *interner) {
    free(interner->words);
    free(interner->ends);
    free(interner->slots);
    *interner = (struct interner){0};
}
