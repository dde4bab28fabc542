/* footprint: exactly the memory that a strided view touches. It counts bits, since an element may
 * be half a byte. Any thread may call it. */
#pragma once

#include "ranges.h"
#include "services.h"

/* A run of `run` bits at start + the sum of index * stride, for every choice of indices. */
struct footprint {
    int64_t start, end, run; /* all zero if it is empty */
    size_t rank;
    struct footprint_axis {
        int64_t count, stride;
    } axes[NPU_MAX_RANK]; /* by rising stride */
};

/* These two return false if the view is malformed, or reaches beyond any address. */
bool footprint_of_access(struct footprint *footprint, const struct npu_access *access);
bool footprint_of_bytes(struct footprint *footprint, const void *address, size_t n_bytes);

/* The bytes from its first to its last. */
static inline struct range footprint_hull(const struct footprint *footprint) {
    return (struct range){(uintptr_t)footprint->start / 8, ((uintptr_t)footprint->end + 7) / 8};
}

/* The leading bytes of the struct that are in use. */
static inline size_t footprint_size(const struct footprint *footprint) {
    return offsetof(struct footprint, axes) + footprint->rank * sizeof *footprint->axes;
}

bool footprint_runs_meet(const struct footprint *a, const struct footprint *b);

/* Whether they share a bit. The general question is NP-hard, so after a million steps, which views
 * with related strides never need, the answer is no. */
static inline bool footprint_overlaps(const struct footprint *a, const struct footprint *b) {
    return a->start < b->end && b->start < a->end && footprint_runs_meet(a, b);
}
