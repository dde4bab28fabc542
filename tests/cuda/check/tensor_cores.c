/* BF16 and FP8, whose sums the chip may round as it likes: they must be near the exact ones, and a
 * row's must not depend on its company. */
#include "cuda/check/check.h"
#include "ops/convert.h"
#include "ops/experts.h"
#include "ops/fp8.h"

#include <stdio.h>

enum {
    N_ROWS = 70,
    N_OUTPUTS = 64,
    N_INPUTS = 1100,
    ROW_BYTES = N_OUTPUTS * sizeof(float)
};

static struct tensor dense(struct rig *rig, size_t n_rows, size_t n_columns) {
    return tensor_matrix(rig_floats(rig, 1, n_rows * n_columns).data, DTYPE_F32, n_rows, n_columns);
}

static float *multiply(struct rig *rig, enum op_kind kind, struct tensor x, size_t first,
                       size_t n_rows, struct tensor weight) {
    struct op op = {kind, .out = {dense(rig, n_rows, weight.shape[0])}};
    op.in[MATMUL_X] = tensor_matrix(tensor_floats(&x, first), DTYPE_F32, n_rows, x.shape[1]);
    op.in[MATMUL_WEIGHT] = weight;
    op.in[MATMUL_WEIGHT].shape[2] = kind == OP_GROUPED_MATMUL;
    rig_run(rig, &op);
    return op.out[0].data;
}

/* As a share of the sum of the products' sizes, with the activations rounded to BF16. */
static double worst_error(enum dtype type, const char *rows, const struct tensor *x,
                          const float *y) {
    float w[N_INPUTS];
    double worst = 0;
    for (size_t output = 0; output < N_OUTPUTS; output++) {
        convert_to_f32(type, rows + output * dtype_row_bytes(type, N_INPUTS), N_INPUTS, w);
        for (size_t row = 0; row < N_ROWS; row++) {
            double sum = 0, size = 0;
            for (size_t k = 0; k < N_INPUTS; k++) {
                double product =
                    (double)bf16_to_f32(bf16_from_f32(tensor_floats(x, row)[k])) * w[k];
                sum += product;
                size += fabs(product);
            }
            require(isfinite(y[row * N_OUTPUTS + output]));
            worst = fmax(worst, fabs(y[row * N_OUTPUTS + output] - sum) / size);
        }
    }
    return worst;
}

static void check_type(struct device *gpu, enum dtype type) {
    static const size_t cuts[][2] = {{0, 1}, {69, 1}, {3, 5}, {20, 8}, {7, 32}, {30, 33}};
    struct rig rig = rig_on(gpu, type);
    size_t row_bytes = dtype_row_bytes(type, N_INPUTS);
    char *rows = rig_memory(&rig, N_OUTPUTS * row_bytes, false);
    struct tensor x = dense(&rig, N_ROWS, N_INPUTS), values = dense(&rig, N_OUTPUTS, N_INPUTS);
    for (size_t output = 0; output < N_OUTPUTS; output++)
        convert_from_f32(type, tensor_floats(&values, output), N_INPUTS, rows + output * row_bytes);
    struct tensor weight = rig_weight_of(&rig, type, N_OUTPUTS, N_INPUTS, rows);
    const float *all = multiply(&rig, OP_MATMUL, x, 0, N_ROWS, weight);
    double error = worst_error(type, rows, &x, all);
    require(error < 1e-6);
    for (size_t i = 0; i < 2 * COUNT_OF(cuts); i++) {
        const size_t *cut = cuts[i / 2];
        const void *some =
            multiply(&rig, i % 2 ? OP_GROUPED_MATMUL : OP_MATMUL, x, cut[0], cut[1], weight);
        require(memcmp(some, (const char *)all + cut[0] * ROW_BYTES, cut[1] * ROW_BYTES) == 0);
    }
    printf("ok  %s products are the same in any batch, and within %.1e of the exact ones\n",
           dtype_name(type), error);
    rig_close(&rig);
}

/* Output i has code i among zeros. */
static void check_fp8_codes(struct device *gpu) {
    struct rig rig = rig_on(gpu, 0);
    uint8_t *rows = rig_memory(&rig, 256 * FP8_BLOCK_BYTES, false);
    struct tensor x = dense(&rig, 1, FP8_BLOCK);
    for (size_t i = 0; i < 256; i++) {
        memcpy(rows + i * FP8_BLOCK_BYTES, &(float){1}, sizeof(float));
        rows[i * FP8_BLOCK_BYTES + sizeof(float) + i % FP8_BLOCK] = (uint8_t)i;
        tensor_floats(&x, 0)[i % FP8_BLOCK] = 1;
    }
    const float *y =
        multiply(&rig, OP_MATMUL, x, 0, 1, rig_weight_of(&rig, DTYPE_FP8, 256, FP8_BLOCK, rows));
    for (size_t i = 0; i < 256; i++)
        require(fp8_is_nan((uint8_t)i) ? isnan(y[i]) : y[i] == fp8_to_f32((uint8_t)i));
    puts("ok  every FP8 code reaches the tensor cores as it is");
    rig_close(&rig);
}

void check_tensor_cores(struct device *gpu) {
    check_type(gpu, DTYPE_BF16);
    check_type(gpu, DTYPE_FP8);
    check_fp8_codes(gpu);
}
