#include "graph/routes.h"

#include <stdatomic.h>
#include <string.h>

void replicas_list(struct replicas *replicas, const int32_t *experts, size_t n_slots,
                   size_t n_experts) {
    uint32_t *starts = memset(replicas->starts, 0, (n_experts + 1) * sizeof *starts);
    for (size_t slot = 0; slot < n_slots; slot++)
        starts[experts[slot]]++;
    for (size_t expert = 0; expert < n_experts; expert++)
        starts[expert + 1] += starts[expert];
    for (size_t slot = n_slots; slot-- > 0;)
        replicas->slots[--starts[experts[slot]]] = (uint32_t)slot;
}

/* Only this thread writes, so it needs no locked instruction. */
static uint64_t count(_Atomic uint64_t *counter) {
    uint64_t before = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, before + 1, memory_order_relaxed);
    return before;
}

static void lay_end_to_end(struct row_run *runs, size_t n_ranks) {
    for (size_t rank = 1; rank < n_ranks; rank++)
        runs[rank].first = runs_end(runs, rank);
}

/* Whether pair j is its row's first for its rank. */
static bool is_first(const int32_t *ranks, size_t j) {
    for (size_t i = 0; i < j; i++)
        if (ranks[i] == ranks[j])
            return false;
    return true;
}

/* `returns` comes with the rank of each pair. */
static void route_own(struct routes *r, size_t n_rows) {
    size_t k = r->n_chosen;
    for (size_t pair = 0; pair < n_rows * k; pair++) {
        r->rows_out[r->returns[pair]].count += is_first(r->returns + pair / k * k, pair % k);
        r->pairs_in[r->returns[pair]].count++;
    }
    lay_end_to_end(r->rows_out, r->n_ranks);
    lay_end_to_end(r->pairs_in, r->n_ranks);
    for (size_t rank = 0; rank < r->n_ranks; rank++)
        r->rows_out[rank].count = r->pairs_in[rank].count = 0;
    for (size_t row = 0; row < n_rows; row++) {
        int32_t *ranks = r->returns + row * k;
        for (size_t j = 0; j < k; j++) {
            struct row_run *out = &r->rows_out[ranks[j]];
            if (is_first(ranks, j))
                r->sent_rows[out->first + out->count++] = (int32_t)row;
        }
        for (size_t j = 0; j < k; j++) {
            struct row_run *in = &r->pairs_in[ranks[j]];
            ranks[j] = (int32_t)(in->first + in->count++);
        }
    }
}

void routes_find(struct routes *r, const struct replicas *replicas, const int32_t *choices,
                 const size_t *n_rows, _Atomic uint64_t *loads) {
    size_t n_came = 0, n_pairs = 0;
    for (size_t from = 0; from < r->n_ranks; from++) {
        r->rows_out[from] = r->pairs_in[from] = (struct row_run){0};
        r->rows_in[from].first = n_came;
        r->pairs_out[from].first = n_pairs;
        for (size_t row = 0; row < n_rows[from]; row++) {
            size_t n_before = n_pairs;
            for (size_t j = 0; j < r->n_chosen; j++, choices++) {
                const uint32_t *start = replicas->starts + *choices;
                size_t slot =
                    replicas->slots[*start + count(&loads[*choices]) % (start[1] - *start)];
                size_t to = slot / r->slots_per_rank;
                count(&r->rank_loads[to]);
                if (from == r->rank)
                    r->returns[row * r->n_chosen + j] = (int32_t)to;
                if (to == r->rank) {
                    r->pair_rows[n_pairs] = (int32_t)n_came;
                    r->pair_slots[n_pairs++] = (int32_t)(slot % r->slots_per_rank);
                }
            }
            n_came += n_pairs > n_before;
        }
        r->rows_in[from].count = n_came - r->rows_in[from].first;
        r->pairs_out[from].count = n_pairs - r->pairs_out[from].first;
    }
    route_own(r, n_rows[r->rank]);
}
