/* The definition of the operator behind compress, filter, count and split. */
#include "ops/arrays/arrays.h"
#include "ops/definitions.h"

double select_pivot(const struct op *op) {
    enum dtype type = op->in[ARRAY_X].type;
    double pivot = op->params.array.pivot;
    if (type == DTYPE_F16)
        return f16_to_f32(f16_from_f32(f32_from_f64_to_odd(pivot)));
    return type == DTYPE_I32 ? pivot : (float)pivot;
}

bool select_fits(const struct op *op, size_t n_passed) {
    size_t n_kept = array_has(op, ARRAY_SPLITS) ? array_length(&op->in[ARRAY_X]) : n_passed;
    for (size_t i = ARRAY_OUT; i <= ARRAY_POSITIONS; i++)
        if (tensor_exists(&op->out[i]) && array_length(&op->out[i]) < n_kept)
            return false;
    return true;
}

static bool passes(const struct op *op, double pivot, size_t i) {
    const struct tensor *x = &op->in[ARRAY_X];
    if (op->params.array.comparison == ISOTILE_BY_MASK)
        return ((const int8_t *)op->in[SELECT_MASK].data)[i];
    double value = element_value(x->type, element_bits(x->type, x->data, i));
    switch (op->params.array.comparison) {
    case ISOTILE_LESS:
        return value < pivot;
    case ISOTILE_GREATER:
        return value > pivot;
    case ISOTILE_EQUAL:
        return value == pivot;
    case ISOTILE_LESS_EQUAL:
        return value <= pivot;
    case ISOTILE_GREATER_EQUAL:
        return value >= pivot;
    default:
        return value != pivot;
    }
}

static void keep(const struct op *op, size_t from, size_t to) {
    const struct tensor *x = &op->in[ARRAY_X];
    const int32_t *indices = op->in[SELECT_INDICES].data;
    int32_t *positions = op->out[ARRAY_POSITIONS].data;
    if (op->out[ARRAY_OUT].data)
        element_set_bits(x->type, op->out[ARRAY_OUT].data, to,
                         element_bits(x->type, x->data, from));
    if (positions)
        positions[to] = indices ? indices[from] : (int32_t)from;
}

void define_select(const struct op *op, size_t first UNUSED, size_t end UNUSED,
                   void *scratch UNUSED) {
    size_t n = array_length(&op->in[ARRAY_X]), n_passed = 0;
    double pivot = select_pivot(op);
    for (size_t i = 0; i < n; i++)
        n_passed += passes(op, pivot, i);
    array_report(op, n_passed);
    if (!select_fits(op, n_passed))
        return;
    for (size_t i = 0, next_passed = 0, next_failed = n_passed; i < n; i++) {
        if (passes(op, pivot, i))
            keep(op, i, next_passed++);
        else if (array_has(op, ARRAY_SPLITS))
            keep(op, i, next_failed++);
    }
}
