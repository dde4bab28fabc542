/* Norms, and RoPE, which may begin with one. Both can work in place. */
#include "backends/cuda/kernels/block.h"

DEVICE float inverse_deviation(float squares, size_t n, const struct op_params *params) {
    return 1.0f / sqrtf(squares / (float)n + params->epsilon);
}

/* A block has one run of a row. */
KERNEL(norm, MOST_THREADS) {
    const struct op *op = &args->op;
    size_t n = op_norm_columns(op);
    const float *x = tensor_floats(&op->in[0], block_x()) + block_y() * n;
    const float *weight = (const float *)op->in[1].data, *bias = (const float *)op->in[2].data;
    float *y = tensor_floats(&op->out[0], block_x()) + block_y() * n;
    float mean = op->params.is_centred ? block_row_sum(ADD_VALUES, x, n, 0.0f) / (float)n : 0.0f;
    float inverse = inverse_deviation(block_row_sum(ADD_SQUARES, x, n, mean), n, &op->params);
    EACH_OWN (i, n) {
        float scaled = (x[i] - mean) * inverse * (weight ? weight[i] : 1.0f);
        y[i] = bias ? scaled + bias[i] : scaled;
    }
}

DEVICE float normed(const float *x, const float *weight, float inverse, size_t i) {
    return weight ? x[i] * inverse * weight[i] : x[i];
}

/* A warp has one head. */
KERNEL(rope, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t size = op->params.head_size, n = op->in[1].shape[1] / 2, at = warp_item() * size;
    if (at >= op->in[0].shape[1])
        return;
    const float *x = tensor_floats(&op->in[0], block_x()) + at,
                *table = tensor_floats(&op->in[1], block_x());
    const float *weight = (const float *)op->in[2].data;
    float *y = tensor_floats(&op->out[0], block_x()) + at, squares = 0.0f, inverse = 1.0f;
    if (weight) {
        for (size_t i = lane_index(); lane_index() < SUM_LANES && i < size; i += SUM_LANES)
            squares = fmaf(x[i], x[i], squares);
        inverse = inverse_deviation(lanes_fold(squares), size, &op->params);
        sync_warp();
    }
    bool is_paired = op->params.is_paired;
    for (size_t i = lane_index(); i < n; i += WARP) {
        size_t first = is_paired ? size - 2 * (n - i) : i, second = first + (is_paired ? 1 : n);
        float a = normed(x, weight, inverse, first), b = normed(x, weight, inverse, second);
        float cosine = table[i], sine = op->params.is_reversed ? -table[n + i] : table[n + i];
        y[first] = a * cosine - b * sine;
        y[second] = b * cosine + a * sine;
    }
    for (size_t i = lane_index(); i < size - 2 * n; i += WARP) {
        size_t kept = is_paired ? i : 2 * n + i;
        y[kept] = normed(x, weight, inverse, kept);
    }
}
