/* Grouped products, routing and mixing. */
#include "backends/trials/trials.h"

#include "ops/experts.h"
#include "ops/quant.h"

/* The operator wants rows without gaps. */
static struct tensor dense_floats(struct rig *rig, size_t n_rows, size_t n_columns) {
    return tensor_matrix(rig_floats(rig, 1, n_rows * n_columns).data, DTYPE_F32, n_rows, n_columns);
}

static struct tensor stacked(struct tensor all, size_t n_members, size_t n_rows, size_t n_bytes) {
    all.n_dims = 3;
    all.shape[0] = n_rows;
    all.shape[2] = n_members;
    all.stride[2] = n_bytes / n_members;
    return all;
}

/* The members are cut from one matrix, at whole groups of rows. */
static void add_branch(struct rig *rig, struct op *op, size_t branch, enum dtype type,
                       const size_t shape[3]) {
    struct tensor all =
        rig_weight(rig, type, shape[2] * round_up(shape[0], WEIGHT_ROW_GROUP), shape[1]);
    op->in[MATMUL_WEIGHT + branch] =
        stacked(all, shape[2], shape[0], rig->device->calls->weight_bytes(rig->device, &all));
    if (one_in(rig, 2))
        op->in[MATMUL_BIAS + branch] = stacked(dense_floats(rig, shape[2], shape[0]), shape[2], 1,
                                               shape[2] * shape[0] * sizeof(float));
}

static void try_grouped(struct rig *rig, enum dtype type, size_t n_rows, size_t k,
                        const size_t shape[3]) {
    struct op op = {OP_GROUPED_MATMUL, {ACTIVATION_SILU, rig_gate(rig), one_in(rig, 2)}};
    for (size_t branch = 0; branch <= op.params.is_gated; branch++)
        add_branch(rig, &op, branch, type, shape);
    if (k != shape[2])
        op.in[MATMUL_SLOTS] =
            tensor_matrix(rig_indices(rig, n_rows * k, shape[2]).data, DTYPE_I32, n_rows, k);
    op.in[MATMUL_X] = dense_floats(rig, n_rows, shape[1] * (one_in(rig, 2) ? 1 : k));
    op.out[0] = dense_floats(rig, n_rows, k * shape[0]);
    rig_run(rig, &op);
}

static void small_grouped(struct rig *rig, size_t index) {
    static const size_t sizes[] = {1, 17, 32, 70, 129}, row_counts[] = {1, 2, 7, 20};
    enum dtype type = (enum dtype)(index % N_WEIGHT_TYPES);
    size_t n_outputs = RIG_PICK(rig, sizes), n_inputs = RIG_PICK(rig, sizes);
    size_t n_rows = RIG_PICK(rig, row_counts), k = 1 + random_below(&rig->seed, 3);
    try_grouped(rig, type, n_rows, k,
                (size_t[]){n_outputs, quant_formats[type].is_k ? 256 : n_inputs, 3 + index % 3});
}

static void banded_grouped(struct rig *rig, size_t index) {
    try_grouped(rig, index ? DTYPE_Q4_0 : DTYPE_F32, 190, 1, (size_t[]){5, 4100, 2});
}

static void crowded_grouped(struct rig *rig, size_t index) {
    enum dtype type = (enum dtype)(index % N_WEIGHT_TYPES);
    try_grouped(rig, type, 75, 2, (size_t[]){70, 256, index < N_WEIGHT_TYPES ? 3 : 70});
}

static struct op route_op(struct rig *rig, struct tensor logits, size_t k) {
    struct op op = {OP_ROUTE, {.scale = 2.5f, .n_parts = (uint32_t)k}, .in[ROUTE_LOGITS] = logits};
    size_t n_rows = logits.shape[0];
    op.out[ROUTE_EXPERTS] =
        tensor_matrix(rig_indices(rig, n_rows * k, 1).data, DTYPE_I32, n_rows, k);
    op.out[ROUTE_WEIGHTS] = rig_floats(rig, n_rows, k);
    return op;
}

static void route_and_combine(struct rig *rig, size_t index) {
    static const size_t counts[] = {8, 12, 64, 256};
    size_t n = RIG_PICK(rig, counts), k = 1 + index % 4, n_rows = 9, width = 1 + index;
    struct op op = route_op(rig, rig_floats(rig, n_rows, n), k);
    for (size_t e = 0; e < n; e++) /* ties, and a row that is damaged */
        tensor_floats(op.in, 0)[e] = e % 3 ? 0.0f : -0.0f;
    tensor_floats(op.in, 1)[1] = NAN;
    tensor_floats(op.in, 1)[n - 1] = -NAN;
    op.params.route = (struct route_params){index % 3, 4, 2 + index % 5 / 2, one_in(rig, 2)};
    if (one_in(rig, 2))
        op.in[ROUTE_BIAS] = rig_floats(rig, 1, n);
    if (index % 7 == 6)
        op.in[ROUTE_GIVEN] = rig_floats(rig, n_rows, k);
    for (size_t i = 0; index % 7 == 6 && i < n_rows * k; i++)
        tensor_floats(&op.in[ROUTE_GIVEN], i / k)[i % k] = (float)random_below(&rig->seed, n);
    op.in[ROUTE_LOADS] = tensor_matrix(rig_memory(rig, n * sizeof(uint64_t), true), DTYPE_U8, n, 8);
    rig_run(rig, &op);

    struct op combine = {OP_COMBINE, {.n_parts = (uint32_t)k}};
    size_t n_sums = 1 + index % 2;
    combine.in[COMBINE_PARTS] = rig_floats(rig, n_rows, k * width);
    combine.in[COMBINE_WEIGHTS] = rig_floats(rig, n_rows, n_sums * k);
    if (one_in(rig, 2))
        combine.in[COMBINE_SHARED] = rig_floats(rig, n_rows, n_sums * width);
    combine.out[0] = rig_floats(rig, n_rows, n_sums * width);
    rig_run(rig, &combine);
}

static void hyper_weights(struct rig *rig, size_t index) {
    static const uint32_t counts[] = {1, 2, 4, HYPER_MAX_STREAMS};
    size_t n = counts[index % COUNT_OF(counts)], n_logits = index % 3 ? n * (n + 2) : n;
    struct op op = {OP_HYPER_WEIGHTS,
                    {.epsilon = 1e-6f, .n_parts = (uint32_t)n, .n_rounds = 1 + (uint32_t)index}};
    op.in[HYPER_LOGITS] = rig_floats(rig, 3, n_logits);
    op.in[HYPER_SCALES] = rig_floats(rig, 1, 3);
    op.in[HYPER_BASES] = rig_floats(rig, 1, n_logits);
    op.out[HYPER_INWARD] = rig_floats(rig, 3, n);
    if (n_logits > n)
        op.out[HYPER_OUTWARD] = rig_floats(rig, 3, n * (n + 1));
    rig_run(rig, &op);
}

const struct trials expert_trials[] = {
    {"grouped_matmul_of_every_type_and_awkward_size", 5 * N_WEIGHT_TYPES, small_grouped},
    {"grouped_matmul_of_more_pairs_than_fit_the_cache", 2, banded_grouped},
    {"routing_and_combining", 60, route_and_combine},
    {"grouped_matmul_of_many_pairs_or_many_experts", N_WEIGHT_TYPES + 4, crowded_grouped},
    {"weights_of_several_residual_streams", 24, hyper_weights},
    {NULL},
};
