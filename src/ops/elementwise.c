#include "ops/definitions.h"

static void combine(const struct op *op, size_t first, size_t end, bool is_product) {
    for (size_t row = first; row < end; row++) {
        const float *a = tensor_floats(&op->in[0], row), *b = op_broadcast_row(&op->in[1], row);
        float *y = tensor_floats(&op->out[0], row);
        for (size_t i = 0; i < op->in[0].shape[1]; i++)
            y[i] = is_product ? a[i] * op_gate(&op->params, b[i]) : a[i] + b[i];
    }
}

void define_add(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    combine(op, first, end, false);
}

void define_multiply(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    combine(op, first, end, true);
}

void define_activate(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    for (size_t row = first; row < end; row++) {
        const float *x = tensor_floats(&op->in[0], row);
        float *y = tensor_floats(&op->out[0], row);
        for (size_t i = 0; i < op->in[0].shape[1]; i++)
            y[i] = op_activate(&op->params, x[i]);
    }
}

void define_scale(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    float scale = op->params.scale, limit = op->params.gate.limit;
    for (size_t row = first; row < end; row++) {
        const float *x = tensor_floats(&op->in[0], row);
        float *y = tensor_floats(&op->out[0], row);
        for (size_t i = 0; i < op->in[0].shape[1]; i++)
            y[i] = limit > 0 ? limit * fmath_tanh(x[i] * scale / limit) : x[i] * scale;
    }
}
