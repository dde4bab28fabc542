/* routes: works out which rows go to which rank and back, for one layer of experts. Every rank has
 * all ranks' choices and does the same sums, so they agree without a further word.
 *
 * A row goes once to each rank that has any of its experts. One row comes back for each of its
 * pairs, unweighted, so that where an expert lies changes no sum. */
#pragma once

#include "base/util.h"

struct row_run {
    size_t first, count;
};

/* The slots of each expert, by their numbers over all ranks. */
struct replicas {
    uint32_t *starts; /* n_experts + 1 */
    uint32_t *slots;
};

/* `experts` has the expert of each slot. */
void replicas_list(struct replicas *replicas, const int32_t *experts, size_t n_slots,
                   size_t n_experts);

struct routes {
    size_t rank, n_ranks, n_chosen, slots_per_rank;
    _Atomic uint64_t *rank_loads; /* counts the pairs of each rank; set it for each layer */

    /* Results. There is a run for each rank. */
    struct row_run *rows_out, *rows_in, *pairs_out, *pairs_in;
    int32_t *sent_rows;              /* for each row that goes out, its number here */
    int32_t *pair_rows, *pair_slots; /* for each pair to compute: a row that came in; a slot here */
    int32_t *returns;                /* for each pair of our own, its row among those that return */
};

/* `choices` has the rows of all ranks one after another, `n_rows` of each. Replicas take turns by
 * `loads`, which counts the pairs of each expert. */
void routes_find(struct routes *routes, const struct replicas *replicas, const int32_t *choices,
                 const size_t *n_rows, _Atomic uint64_t *loads);

static inline size_t runs_end(const struct row_run *runs, size_t n_ranks) {
    return runs[n_ranks - 1].first + runs[n_ranks - 1].count;
}
