/* liveness: which buffers hold a value at the same time, in the order of the program. */
#pragma once

#include "tile/ascend/buffers.h"

/* Sets of buffers, and relations as one set for each buffer. */
struct liveness {
    size_t n_buffers, n_words;
    uint64_t *clashes;
    /* One is computed from the other in place: the same address, or no overlap. */
    uint64_t *follows;
    uint64_t *peaks[TILE_SPACE_COUNT]; /* those that are live where one slot each takes the most */
};

/* If `spares_copies`, a copy does not make its two buffers clash, since they are then equal. */
struct liveness find_liveness(struct tile_program *program, bool spares_copies);

static inline bool set_has(const uint64_t *set, size_t i) {
    return set[i / 64] >> i % 64 & 1;
}

static inline void set_add(uint64_t *set, size_t i) {
    set[i / 64] |= (uint64_t)1 << i % 64;
}

static inline bool are_related(const struct liveness *l, const uint64_t *relation, size_t a,
                               size_t b) {
    return set_has(relation + a * l->n_words, b) || set_has(relation + b * l->n_words, a);
}

/* A copy of a whole buffer to another in the same memory. */
bool is_plain_copy(const struct tile_op *op);
