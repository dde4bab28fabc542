#include "ops/definitions.h"
#include "ops/experts.h"

#include <stdatomic.h>

/* Room for one row. */
struct routing {
    const struct op *op;
    order_fn *order;
    size_t n_experts;
    void *order_scratch;
    float *scores, *keys, *group_scores;
    int32_t *groups;
};

size_t route_scratch_bytes(const struct op *op) {
    size_t n = op->in[ROUTE_LOGITS].shape[1];
    return ordering_scratch_bytes(n) + 4 * n * sizeof(float);
}

static void find_best(const struct routing *r, const float *keys, size_t n, size_t k,
                      int32_t *best) {
    r->order(&(struct ordering){DTYPE_F32, keys, n, k, true, .positions = best}, r->order_scratch);
}

static void drop_worse_groups(const struct routing *r) {
    const struct route_params *params = &r->op->params.route;
    size_t size = r->n_experts / params->n_groups;
    for (size_t g = 0; g < params->n_groups; g++) {
        const float *keys = r->keys + g * size;
        int32_t best[2];
        find_best(r, keys, size, 2, best);
        r->group_scores[g] = route_key(keys[best[0]] + keys[best[1]]);
    }
    find_best(r, r->group_scores, params->n_groups, params->n_groups, r->groups);
    for (size_t i = params->n_kept_groups; i < params->n_groups; i++)
        for (size_t e = 0; e < size; e++)
            r->keys[(size_t)r->groups[i] * size + e] = -INFINITY;
}

static void choose(const struct routing *r, size_t row, int32_t *experts) {
    const struct op *op = r->op;
    const float *bias = op->in[ROUTE_BIAS].data;
    if (tensor_exists(&op->in[ROUTE_GIVEN])) {
        for (size_t j = 0; j < op->params.n_parts; j++)
            experts[j] = (int32_t)tensor_floats(&op->in[ROUTE_GIVEN], row)[j];
        return;
    }
    for (size_t e = 0; e < r->n_experts; e++)
        r->keys[e] = route_key(r->scores[e] + (bias ? bias[e] : 0.0f));
    if (op->params.route.n_kept_groups < op->params.route.n_groups)
        drop_worse_groups(r);
    find_best(r, r->keys, r->n_experts, op->params.n_parts, experts);
}

void route_rows(const struct op *op, size_t first, size_t end, order_fn *order, void *scratch) {
    size_t n = op->in[ROUTE_LOGITS].shape[1];
    float *floats = (float *)((char *)scratch + ordering_scratch_bytes(n));
    struct routing r = {
        op, order, n, scratch, floats, floats + n, floats + 2 * n, (int32_t *)(floats + 3 * n)};
    _Atomic uint64_t *loads = op->in[ROUTE_LOADS].data;
    for (size_t row = first; row < end; row++) {
        const float *logits = tensor_floats(&op->in[ROUTE_LOGITS], row);
        int32_t *experts = tensor_row(&op->out[ROUTE_EXPERTS], row);
        for (size_t e = 0; e < n; e++)
            r.scores[e] = route_score(op->params.route.scoring, logits[e]);
        choose(&r, row, experts);
        route_weigh(&op->params, r.scores, n, experts, tensor_floats(&op->out[ROUTE_WEIGHTS], row));
        for (size_t j = 0; loads && j < op->params.n_parts; j++)
            atomic_fetch_add_explicit(&loads[experts[j]], 1, memory_order_relaxed);
    }
}

void define_route(const struct op *op, size_t first, size_t end, void *scratch) {
    route_rows(op, first, end, order_row, scratch);
}
