/* The definitions of the operators on segments. Each segment is one ascending chain. */
#include "ops/arrays/arrays.h"
#include "ops/definitions.h"

void define_segment_scan(const struct op *op, size_t first UNUSED, size_t end UNUSED,
                         void *scratch UNUSED) {
    const struct tensor *x = &op->in[ARRAY_X], *out = &op->out[ARRAY_OUT];
    const int8_t *starts = op->in[SEGMENT_STARTS].data;
    struct wide sum = {0};
    for (size_t i = 0; i < array_length(x); i++) {
        struct wide value = wide_load(x->type, x->data, i);
        sum = i == 0 || starts[i] ? value : wide_add(sum, value);
        wide_store(out->type, out->data, i, sum);
    }
}

void define_segment_dot(const struct op *op, size_t first UNUSED, size_t end UNUSED,
                        void *scratch UNUSED) {
    const struct tensor *values = &op->in[ARRAY_X], *vector = &op->in[SEGMENT_VECTOR];
    const uint32_t *indptr = op->in[SEGMENT_INDPTR].data, *columns = op->in[SEGMENT_COLUMNS].data;
    array_report(op, 0);
    for (size_t row = 0; row < array_length(&op->out[ARRAY_OUT]); row++) {
        struct wide sum = {0};
        for (size_t k = indptr[row]; k < indptr[row + 1]; k++) {
            struct wide value = wide_load(values->type, values->data, k);
            if (!tensor_exists(vector))
                sum = wide_add(sum, value);
            else if (columns[k] < array_length(vector))
                sum = wide_fma(value, wide_load(vector->type, vector->data, columns[k]), sum);
            else
                array_report(op, 1);
        }
        segment_finish(op->out[ARRAY_OUT].type, op, row, sum);
    }
}
