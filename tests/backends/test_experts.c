/* The kernels of experts against their definitions, bit for bit. */
#include "backends/rig.h"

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

TEST(grouped_matmul_of_every_type_and_awkward_size) {
    rig_compare_kernels(5 * N_WEIGHT_TYPES, small_grouped);
}

static void banded_grouped(struct rig *rig, size_t index) {
    try_grouped(rig, index ? DTYPE_Q4_0 : DTYPE_F32, 190, 1, (size_t[]){5, 4100, 2});
}

TEST(grouped_matmul_of_more_pairs_than_fit_the_cache) {
    rig_compare_kernels(2, banded_grouped);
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
    op.params.route = (struct route_params){index % 3, 4, 2 + index % 5 / 2, one_in(rig, 2)};
    if (one_in(rig, 2))
        op.in[ROUTE_BIAS] = rig_floats(rig, 1, n);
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

TEST(routing_and_combining) {
    rig_compare_kernels(60, route_and_combine);
}

TEST(equal_experts_come_by_their_numbers) {
    struct rig rig = rig_open(NULL, 1, 1);
    float logits[] = {-0.0f, 1, 0.0f, 1, -1};
    struct op op = route_op(&rig, tensor_matrix(logits, DTYPE_F32, 1, COUNT_OF(logits)), 4);
    rig_run(&rig, &op);
    require(memcmp(op.out[ROUTE_EXPERTS].data, (int32_t[]){1, 3, 0, 2}, 4 * sizeof(int32_t)) == 0);
    rig_close(&rig);
}

/* The first and the third would give 1 if a rank added them first. */
TEST(rows_are_added_in_the_order_of_their_experts) {
    struct rig rig = rig_open(NULL, 1, 1);
    float parts[] = {1e8f, 1, -1e8f}, weights[] = {1, 1, 1}, sum = 7;
    struct op op = {
        OP_COMBINE,
        {.n_parts = 3},
        {tensor_matrix(parts, DTYPE_F32, 1, 3), tensor_matrix(weights, DTYPE_F32, 1, 3)},
        {tensor_matrix(&sum, DTYPE_F32, 1, 1)}};
    rig_run(&rig, &op);
    require(sum == 0);
    rig_close(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(grouped_matmul_of_every_type_and_awkward_size),
        cmocka_unit_test(grouped_matmul_of_more_pairs_than_fit_the_cache),
        cmocka_unit_test(routing_and_combining),
        cmocka_unit_test(equal_experts_come_by_their_numbers),
        cmocka_unit_test(rows_are_added_in_the_order_of_their_experts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
