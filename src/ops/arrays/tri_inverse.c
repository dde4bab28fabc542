/* The definition of the triangular inverse. Row j of the inverse begins as that of the identity,
 * and the matrix's rows are swept through it from the last. */
#include "ops/arrays/arrays.h"
#include "ops/definitions.h"

struct tri_layout tri_layout(size_t order, bool is_upper, bool is_column_major) {
    ptrdiff_t across = is_upper ? -1 : 1, down = across * (ptrdiff_t)order;
    return (struct tri_layout){is_upper ? (ptrdiff_t)(order * order) - 1 : 0,
                               is_column_major ? across : down, is_column_major ? down : across};
}

size_t tri_inverse_scratch_bytes(const struct op *op) {
    return op->params.array.row_length * sizeof(float);
}

static float rounded(enum dtype type, float value) {
    return type == DTYPE_F16 ? f16_to_f32(f16_from_f32(value)) : value;
}

static void invert_row(const struct op *op, size_t matrix, size_t j, float *b) {
    const struct tensor *x = &op->in[ARRAY_X], *out = &op->out[ARRAY_OUT];
    size_t order = op->params.array.row_length;
    bool is_upper = array_has(op, ARRAY_UPPER);
    struct tri_layout from = tri_layout(order, is_upper, array_has(op, ARRAY_COLUMN_MAJOR));
    struct tri_layout to = tri_layout(order, is_upper, false);
    for (size_t i = 0; i < order; i++)
        b[i] = i == j ? 1.0f : 0.0f;
    for (size_t k = order; k-- > 0;) {
        for (size_t i = 0; i < k; i++) {
            float entry = wide_load(x->type, tensor_row(x, matrix), tri_index(from, k, i)).real;
            b[i] = rounded(out->type, b[i] - rounded(out->type, entry * b[k]));
        }
        wide_store(out->type, tensor_row(out, matrix), tri_index(to, j, k), (struct wide){b[k], 0});
    }
}

void define_tri_inverse(const struct op *op, size_t first, size_t end, void *scratch) {
    for (size_t matrix = first; matrix < end; matrix++)
        for (size_t j = 0; j < op->params.array.row_length; j++)
            invert_row(op, matrix, j, scratch);
}
