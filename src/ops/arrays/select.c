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

void define_select(const struct op *op, size_t first UNUSED, size_t end UNUSED,
                   void *scratch UNUSED) {
    size_t n = array_length(&op->in[ARRAY_X]), n_passed = 0;
    double pivot = select_pivot(op);
    for (size_t i = 0; i < n; i++)
        n_passed += select_passes(op, pivot, i);
    array_report(op, n_passed);
    if (!select_fits(op, n_passed))
        return;
    for (size_t i = 0, next_passed = 0, next_failed = n_passed; i < n; i++) {
        if (select_passes(op, pivot, i))
            select_keep(op, i, next_passed++);
        else if (array_has(op, ARRAY_SPLITS))
            select_keep(op, i, next_failed++);
    }
}
