/* The weights with which a row's parts are mixed: the router's, and those of a
 * residual's streams. */
#include "backends/cuda/kernels/block.h"
#include "ops/experts.h"

/* With a few hundred experts, counting the better ones is quicker than any sort. */
DEVICE size_t place_among(const float *keys, size_t n, size_t own) {
    size_t n_better = 0;
    for (size_t i = 0; i < n; i++)
        n_better += rank_of_float(keys[i], i) > rank_of_float(keys[own], own);
    return n_better;
}

/* `pairs` has room for two scores of each group, and `sums` for one. */
DEVICE void drop_worse_groups(const struct route_params *params, float *keys, size_t n,
                              float *pairs, float *sums) {
    size_t size = n / params->n_groups;
    EACH_OWN (e, n) {
        size_t place = place_among(keys + e / size * size, size, e % size);
        if (place < 2)
            pairs[2 * (e / size) + place] = keys[e];
    }
    sync_block();
    EACH_OWN (group, params->n_groups)
        sums[group] = route_key(pairs[2 * group] + pairs[2 * group + 1]);
    sync_block();
    EACH_OWN (e, n)
        if (place_among(sums, params->n_groups, e / size) >= params->n_kept_groups)
            keys[e] = -INFINITY;
    sync_block();
}

/* A block has one row, and shared memory four floats for each expert. */
KERNEL(route, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    const struct route_params *params = &op->params.route;
    size_t row = block_x(), n = op->in[ROUTE_LOGITS].shape[1], k = op->params.n_parts;
    float *scores = (float *)shared_memory(), *keys = scores + n;
    const float *bias = (const float *)op->in[ROUTE_BIAS].data;
    int32_t *experts = tensor_ints(&op->out[ROUTE_EXPERTS], row);
    EACH_OWN (e, n) {
        scores[e] = route_score(params->scoring, tensor_floats(&op->in[ROUTE_LOGITS], row)[e]);
        keys[e] = route_key(scores[e] + (bias ? bias[e] : 0.0f));
    }
    sync_block();
    if (tensor_exists(&op->in[ROUTE_GIVEN])) {
        EACH_OWN (j, k)
            experts[j] = (int32_t)tensor_floats(&op->in[ROUTE_GIVEN], row)[j];
    } else {
        if (params->n_kept_groups < params->n_groups)
            drop_worse_groups(params, keys, n, keys + n, keys + 2 * n);
        EACH_OWN (e, n) {
            size_t place = place_among(keys, n, e);
            if (place < k)
                experts[place] = (int32_t)e;
        }
    }
    sync_block();
    if (thread_index() == 0)
        route_weigh(&op->params, scores, n, experts, tensor_floats(&op->out[ROUTE_WEIGHTS], row));
    EACH_OWN (j, op->in[ROUTE_LOADS].data ? k : 0)
        atomic_add_u64((uint64_t *)op->in[ROUTE_LOADS].data + experts[j], 1);
}

/* warp: a lane divides one line by its sum. */
DEVICE void even_out(float *matrix, size_t n, bool by_rows, float epsilon) {
    float *line = matrix + (lane_index() < n ? lane_index() : 0) * (by_rows ? n : 1), sum = 0.0f;
    size_t step = by_rows ? 1 : n, n_own = lane_index() < n ? n : 0;
    sync_warp();
    for (size_t i = 0; i < n_own; i++)
        sum += line[i * step];
    for (size_t i = 0; i < n_own; i++)
        line[i * step] /= sum + epsilon;
    sync_warp();
}

/* A warp has one row, and a lane one stream. Shared memory has the matrix between the streams. */
KERNEL(hyper_weights, WARP) {
    const struct op *op = &args->op;
    size_t n = op->params.n_parts, own = lane_index(), n_own = own < n ? n : 0;
    const float *x = tensor_floats(&op->in[HYPER_LOGITS], block_x());
    const float *scales = (const float *)op->in[HYPER_SCALES].data,
                *bases = (const float *)op->in[HYPER_BASES].data;
    float *between = (float *)shared_memory(), epsilon = op->params.epsilon, highest = -INFINITY;
    if (own < n)
        tensor_floats(&op->out[HYPER_INWARD], block_x())[own] =
            fmath_sigmoid(fmaf(x[own], scales[0], bases[own])) + epsilon;
    if (!tensor_exists(&op->out[HYPER_OUTWARD]))
        return;
    for (size_t i = own * n; i < own * n + n_own; i++) {
        between[i] = fmaf(x[2 * n + i], scales[2], bases[2 * n + i]);
        highest = between[i] > highest ? between[i] : highest;
    }
    for (size_t i = own * n; i < own * n + n_own; i++)
        between[i] = fmath_exp(between[i] - highest);
    even_out(between, n, true, 0.0f);
    for (size_t i = own * n; i < own * n + n_own; i++)
        between[i] += epsilon;
    even_out(between, n, false, epsilon);
    for (size_t round = 1; round < op->params.n_rounds; round++) {
        even_out(between, n, true, epsilon);
        even_out(between, n, false, epsilon);
    }
    if (own >= n)
        return;
    float *outward = tensor_floats(&op->out[HYPER_OUTWARD], block_x()) + own * (n + 1);
    for (size_t from = 0; from < n; from++)
        outward[from] = between[from * n + own];
    outward[n] = 2.0f * fmath_sigmoid(fmaf(x[n + own], scales[1], bases[n + own]));
}
