/* Rotary position embedding. With n frequencies, elements i and i + n of each head form a pair, and
 * elements from 2n on stay as they are. Or else the pairs are neighbours among its last 2n. With a
 * rate, a row's table is that of the first position in its group of so many. */
#include "ops/definitions.h"

void define_rope_table(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    const float *frequencies = op->in[1].data;
    size_t n = op->in[1].shape[1];
    for (size_t row = first; row < end; row++) {
        size_t own = tensor_index(&op->in[0], row);
        float position = (float)(own - own % max_size(1, op->params.rate));
        float *table = tensor_floats(&op->out[0], row);
        for (size_t i = 0; i < n; i++) {
            /* The angle is rounded to f32, as it was when the models were trained. */
            float angle = position * frequencies[i];
            double sine, cosine;
            fmath_sincos(angle, &sine, &cosine);
            table[i] = (float)cosine * op->params.scale;
            table[i + n] = (float)sine * op->params.scale;
        }
    }
}

void rope_turn(const struct op_params *params, const float *table, size_t n, float *head) {
    size_t step = params->is_paired ? 2 : 1, apart = params->is_paired ? 1 : n;
    float *pair = params->is_paired ? head + params->head_size - 2 * n : head;
    for (size_t i = 0; i < n; i++, pair += step) {
        float a = pair[0], b = pair[apart];
        float cosine = table[i], sine = params->is_reversed ? -table[n + i] : table[n + i];
        pair[0] = a * cosine - b * sine;
        pair[apart] = b * cosine + a * sine;
    }
}

void define_rope(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t head_size = op->params.head_size, n = op->in[1].shape[1] / 2;
    for (size_t row = first; row < end; row++) {
        for (size_t at = 0; at < op->in[0].shape[1]; at += head_size) {
            const float *x = tensor_floats(&op->in[0], row) + at;
            float *y = tensor_floats(&op->out[0], row) + at;
            if (tensor_exists(&op->in[2]))
                norm_run(x, head_size, op->in[2].data, NULL, &op->params, y);
            else
                memmove(y, x, head_size * sizeof *y);
            rope_turn(&op->params, tensor_floats(&op->in[1], row), n, y);
        }
    }
}
