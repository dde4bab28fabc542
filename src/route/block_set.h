/* block_set: the hashes of the blocks that some cache probably holds. Like that cache, it forgets
 * the one that was used longest ago. One thread at a time. */
#pragma once

#include "base/util.h"

/* A zeroed struct holds nothing. */
struct block_set {
    struct block_node *nodes; /* the first heads the ring of the others, by age */
    uint32_t *buckets;
    size_t n_blocks, capacity;
};

/* Forgets all. Without memory, the set stays empty. */
void block_set_reset(struct block_set *set, size_t capacity);
void block_set_free(struct block_set *set);

/* How many of a chain's first blocks it has. */
size_t block_set_match(const struct block_set *set, const uint64_t *hashes, size_t n_hashes);

/* From the last to the first, so that no block outlives those before it. */
void block_set_touch(struct block_set *set, const uint64_t *hashes, size_t n_hashes);
