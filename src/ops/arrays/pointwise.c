/* The definitions of the array operators whose outputs each stand alone. */
#include "ops/arrays/arrays.h"
#include "ops/definitions.h"

void define_take(const struct op *op, size_t first UNUSED, size_t end UNUSED,
                 void *scratch UNUSED) {
    const struct tensor *x = &op->in[ARRAY_X], *operands = &op->in[TAKE_OPERANDS];
    const uint32_t *indices = op->in[TAKE_INDICES].data;
    size_t base = array_has(op, ARRAY_ONE_BASED);
    void *out = op->out[ARRAY_OUT].data;
    array_report(op, 0);
    for (size_t j = 0; j < array_length(&op->in[TAKE_INDICES]); j++) {
        if (indices[j] >= array_length(x) + base) {
            array_report(op, 1);
            return;
        }
        element_set_bits(x->type, out, j,
                         indices[j] < base ? 0 : element_bits(x->type, x->data, indices[j] - base));
        if (!tensor_exists(operands))
            continue;
        struct wide a = wide_load(x->type, operands->data, j), b = wide_load(x->type, out, j);
        wide_store(x->type, out, j,
                   array_has(op, ARRAY_SUBTRACTS) ? wide_subtract(a, b) : wide_multiply(a, b));
    }
}

void define_pairwise(const struct op *op, size_t first UNUSED, size_t end UNUSED,
                     void *scratch UNUSED) {
    const struct tensor *x = &op->in[ARRAY_X];
    for (size_t i = 0; i < array_length(x); i++) {
        struct wide a = wide_load(x->type, x->data, i);
        struct wide b = wide_load(x->type, op->in[PAIR_SECOND].data, i);
        wide_store(x->type, op->out[ARRAY_OUT].data, i,
                   array_has(op, ARRAY_SUBTRACTS) ? wide_subtract(a, b) : wide_add(a, b));
    }
}

static bool is_below(double a, double b) {
    return a < b || (isnan(b) && !isnan(a));
}

/* The steps are part of the definition, so that an array out of order has one result too. */
size_t search_sorted(enum dtype type, const void *sorted, size_t n, double value,
                     bool is_after_equals) {
    size_t found = 0;
    for (; n > 0; n /= 2) {
        double probe = element_value(type, element_bits(type, sorted, found + (n - 1) / 2));
        if (is_after_equals ? !is_below(value, probe) : is_below(probe, value))
            found += (n + 1) / 2;
    }
    return found;
}

void define_search(const struct op *op, size_t first UNUSED, size_t end UNUSED,
                   void *scratch UNUSED) {
    const struct tensor *sorted = &op->in[ARRAY_X], *values = &op->in[SEARCH_VALUES];
    int32_t *out = op->out[ARRAY_OUT].data;
    for (size_t j = 0; j < array_length(values); j++) {
        double value = element_value(values->type, element_bits(values->type, values->data, j));
        out[j] = (int32_t)search_sorted(sorted->type, sorted->data, array_length(sorted), value,
                                        array_has(op, ARRAY_AFTER_EQUALS));
    }
}
