/* Matrix multiplication. Each output is one accumulator and one ascending chain of FMAs, so a
 * kernel may put its vector lanes across outputs and tile as it likes. An item is one column of
 * outputs. */
#include "ops/convert.h"
#include "ops/definitions.h"
#include "ops/quant.h"

static float dot_plain(const float *x, const float *w, size_t n) {
    float sum = 0.0f;
    for (size_t k = 0; k < n; k++)
        sum = fmaf(x[k], w[k], sum);
    return sum;
}

/* Within each pair the odd element comes first, as in x86's vdpbf16ps. */
static float dot_bf16(const float *x, const float *w, size_t n) {
    float sum = 0.0f;
    for (size_t k = 0; k < n; k += 2) {
        if (k + 1 < n)
            sum = fmaf(x[k + 1], w[k + 1], sum);
        sum = fmaf(x[k], w[k], sum);
    }
    return sum;
}

/* The integer sums are exact, so a kernel may form them in any order. */
static float dot_quantised(enum dtype type, const struct quant_activations *x, const void *row,
                           size_t n_blocks) {
    const struct quant_format *format = &quant_formats[type];
    size_t run = QUANT_BLOCK / (size_t)format->n_scales;
    float sum = 0.0f;
    for (size_t b = 0; b < n_blocks; b++) {
        struct quant_block w;
        quant_read_block(type, row, b, &w);
        for (int half = 0; half < format->n_scales; half++) {
            int32_t dot = 0, x_total = 0;
            for (size_t k = (size_t)half * run; k < (size_t)(half + 1) * run; k++) {
                dot += quant_integer(type, w.codes[k]) * x[b].codes[k];
                x_total += x[b].codes[k];
            }
            sum = fmaf((float)dot, quant_scale(type, &w, half) * x[b].scale, sum);
            if (format->has_minimum)
                sum = fmaf(quant_minimum(type, &w, half), (float)x_total * x[b].scale, sum);
        }
    }
    return sum;
}

/* One row of activations, rounded as the weights' type asks, and room for a row of weights. */
struct operands {
    float *x, *w;
    struct quant_activations *x_blocks;
};

static void round_activations(enum dtype type, const float *x, size_t n,
                              const struct operands *operands) {
    if (DTYPE_HAS_INTEGER_DOT(type)) {
        for (size_t k = 0; k < n; k += QUANT_BLOCK)
            quant_round_activations(x + k, min_size(QUANT_BLOCK, n - k),
                                    &operands->x_blocks[k / QUANT_BLOCK]);
        return;
    }
    for (size_t k = 0; k < n; k++)
        operands->x[k] = type == DTYPE_BF16 ? bf16_to_f32(bf16_flush(bf16_from_f32(x[k]))) : x[k];
}

static float branch_output(const struct op *op, size_t branch, size_t column,
                           const struct operands *operands) {
    const struct tensor *weight = &op->in[MATMUL_WEIGHT + branch];
    size_t n = weight->shape[1];
    const char *row = (const char *)weight->data + column * dtype_row_bytes(weight->type, n);
    float y;
    if (DTYPE_HAS_INTEGER_DOT(weight->type)) {
        y = dot_quantised(weight->type, operands->x_blocks, row, div_up(n, QUANT_BLOCK));
    } else {
        convert_to_f32(weight->type, row, n, operands->w);
        y = (weight->type == DTYPE_BF16 ? dot_bf16 : dot_plain)(operands->x, operands->w, n);
    }
    const float *bias = op->in[MATMUL_BIAS + branch].data;
    return bias ? y + bias[column] : y;
}

static void compute_output(const struct op *op, size_t row, size_t column,
                           const struct operands *operands) {
    size_t branch = 0;
    while (column >= op->out[branch].shape[1])
        column -= op->out[branch++].shape[1];
    float y = branch_output(op, branch, column, operands);
    if (branch == 0) {
        y = op_activate(&op->params, y);
        if (op->params.is_gated)
            y *= op_gate(&op->params, branch_output(op, 1, column, operands));
        if (tensor_exists(&op->in[MATMUL_RESIDUAL]))
            y += tensor_floats(&op->in[MATMUL_RESIDUAL], row)[column];
    }
    tensor_floats(&op->out[branch], row)[column] = y;
}

void define_matmul(const struct op *op, size_t first, size_t end, void *scratch) {
    const struct tensor *x = &op->in[MATMUL_X];
    size_t n = x->shape[1];
    float *floats = scratch;
    struct operands operands = {floats, floats + n, (struct quant_activations *)(floats + 2 * n)};
    for (size_t row = 0; row < x->shape[0]; row++) {
        round_activations(op->in[MATMUL_WEIGHT].type, tensor_floats(x, row), n, &operands);
        for (size_t column = first; column < end; column++)
            compute_output(op, row, column, &operands);
    }
}

size_t matmul_item_count(const struct op *op) {
    size_t n_columns = 0;
    for (size_t branch = 0; branch < MATMUL_MAX_BRANCHES; branch++)
        n_columns += op->out[branch].shape[1];
    return n_columns;
}

size_t matmul_scratch_bytes(const struct op *op) {
    size_t n = op->in[MATMUL_X].shape[1];
    return 2 * n * sizeof(float) + div_up(n, QUANT_BLOCK) * sizeof(struct quant_activations);
}
