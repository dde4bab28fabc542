#include "ops/definitions.h"

void norm_run(const float *x, size_t n, const float *weight, const float *bias,
              const struct op_params *params, float *y) {
    float mean = 0.0f;
    if (params->is_centred) {
        float sums[SUM_LANES] = {0};
        for (size_t i = 0; i < n; i++)
            sums[i % SUM_LANES] += x[i];
        mean = fmath_fold(sums) / (float)n;
    }
    float squares[SUM_LANES] = {0};
    for (size_t i = 0; i < n; i++)
        squares[i % SUM_LANES] = fmaf(x[i] - mean, x[i] - mean, squares[i % SUM_LANES]);
    float inverse = 1.0f / sqrtf(fmath_fold(squares) / (float)n + params->epsilon);
    for (size_t i = 0; i < n; i++) {
        float scaled = (x[i] - mean) * inverse * (weight ? weight[i] : 1.0f);
        y[i] = bias ? scaled + bias[i] : scaled;
    }
}

void define_norm(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t n = op_norm_columns(op);
    for (size_t row = first; row < end; row++)
        for (size_t at = 0; at < op->in[0].shape[1]; at += n)
            norm_run(tensor_floats(&op->in[0], row) + at, n, op->in[1].data, op->in[2].data,
                     &op->params, tensor_floats(&op->out[0], row) + at);
}
