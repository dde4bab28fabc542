#include "ops/definitions.h"

static void combine(const struct op *op, size_t first, size_t end, bool is_product) {
    for (size_t row = first; row < end; row++) {
        const float *a = tensor_floats(&op->in[0], row), *b = op_broadcast_row(&op->in[1], row);
        float *y = tensor_floats(&op->out[0], row);
        for (size_t i = 0; i < op->in[0].shape[1]; i++)
            y[i] = is_product ? a[i] * b[i] : a[i] + b[i];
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
            y[i] = fmath_activate(op->params.activation, x[i]);
    }
}
