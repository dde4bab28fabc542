/* radix: a stable sort of records, which sort and top-k share.
 *
 * A record has a rank in its upper half and a position in its lower half, so that records in the
 * wanted order ascend. A rank is an element's key, made unsigned and of the element's width, and
 * inverted for a descending order. */
#pragma once

#include "backends/cpu/kernels/arrays/parts.h"

/* What a key is XORed with to make its rank, and the other way round. */
ALWAYS_INLINE uint32_t radix_rank_flip(enum dtype type, bool descends) {
    return (element_bytes(type) == 2 ? 0x8000u : 0x80000000u) - descends;
}

ALWAYS_INLINE uint64_t radix_record(enum dtype type, const void *x, size_t i, uint32_t flip) {
    uint32_t rank = (uint32_t)element_key(type, element_bits(type, x, i)) ^ flip;
    return (uint64_t)(element_bytes(type) == 2 ? (uint16_t)rank : rank) << 32 | i;
}

ALWAYS_INLINE int32_t radix_record_key(enum dtype type, uint64_t record, uint32_t flip) {
    uint32_t key = (uint32_t)(record >> 32) ^ flip;
    return element_bytes(type) == 2 ? (int16_t)key : (int32_t)key;
}

/* For the counters of a pool's threads. One thread keeps its own on the stack. */
size_t radix_counter_bytes(size_t n_threads);

/* Sorts `n` records, among which those of equal rank ascend already, and returns the one of the two
 * buffers that has them. `pool` may be NULL, and then `counters` too. */
uint64_t *radix_sort_records(enum dtype type, uint64_t *records, uint64_t *spare, size_t n,
                             struct pool *pool, void *counters);

/* Writes the first k records as the ordering's outputs. */
void radix_emit(const struct ordering *ordering, const uint64_t *records);

/* Sorts a whole row, with k = n. `records` has room for twice its length. */
void radix_sort_row(const struct ordering *ordering, uint64_t *records, struct pool *pool,
                    void *counters);

/* The same for at least 2^16 elements of 16 bits. */
void radix_sort_by_counting(const struct ordering *ordering, void *scratch, struct pool *pool);
