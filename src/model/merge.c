#include "model/merge.h"

#include "ops/convert.h"

#include <math.h>

/* Some rows of one member of a patched weight. */
struct run {
    struct row_reader *reader;
    const struct weight *weight;
    size_t member, first_row, n_rows;
};

static bool covers(const struct weight *weight, size_t member) {
    return weight && weight_origin(weight, member)->values;
}

const struct weight *merge_base(const struct weight *weight, size_t member) {
    return weight->patch && covers(weight->patch->replacement, member) ? weight->patch->replacement
                                                                       : weight;
}

static isotile_status read_floats(const struct run *run, const struct weight *source,
                                  const float **floats, isotile_error *err) {
    struct weight wide = *source;
    wide.tensor = run->weight->tensor;
    wide.tensor.type = DTYPE_F32;
    wide.picked_outputs = run->weight->picked_outputs;
    if (!wide.is_matrix)
        return read_vector(run->reader, &wide, run->member, floats, err);
    const void *rows;
    TRY(read_matrix_rows(run->reader, &wide, run->member, run->first_row, run->n_rows, &rows, err));
    *floats = rows;
    return ISOTILE_OK;
}

static void set_length(float *row, size_t n, float magnitude) {
    double squares = 0;
    for (size_t i = 0; i < n; i++)
        squares += (double)row[i] * row[i];
    float factor = squares > 0 ? magnitude / (float)sqrt(squares) : 0;
    for (size_t i = 0; i < n; i++)
        row[i] *= factor;
}

static isotile_status merge(const struct run *run, const float **merged, isotile_error *err) {
    const struct patch *patch = run->weight->patch;
    size_t length = run->weight->tensor.shape[1], n = run->n_rows * length;
    buf_truncate(&run->reader->merged, 0);
    float *sums = buf_extend(&run->reader->merged, n * sizeof *sums);
    if (!(*merged = sums))
        return error_no_memory(err);
    const float *values;
    TRY(read_floats(run, merge_base(run->weight, run->member), &values, err));
    memcpy(sums, values, n * sizeof *sums);
    for (size_t t = 0; t < COUNT_OF(patch->terms); t++) {
        if (!covers(patch->terms[t].delta, run->member))
            continue;
        TRY(read_floats(run, patch->terms[t].delta, &values, err));
        for (size_t i = 0; i < n; i++)
            sums[i] += values[i];
        if (!covers(patch->terms[t].magnitudes, run->member))
            continue;
        TRY(read_floats(run, patch->terms[t].magnitudes, &values, err));
        for (size_t at = 0; at < n; at += length)
            set_length(sums + at, length, values[at]);
    }
    return ISOTILE_OK;
}

isotile_status merge_matrix_rows(struct row_reader *reader, const struct weight *weight,
                                 size_t member, size_t first_row, size_t n_rows, const void **rows,
                                 isotile_error *err) {
    if (!weight->patch)
        return read_matrix_rows(reader, weight, member, first_row, n_rows, rows, err);
    const float *merged;
    TRY(merge(&(struct run){reader, weight, member, first_row, n_rows}, &merged, err));
    size_t n = weight->tensor.shape[1], row_bytes = dtype_row_bytes(weight->tensor.type, n);
    buf_truncate(&reader->converted, 0);
    char *converted = buf_extend(&reader->converted, n_rows * row_bytes);
    if (!(*rows = converted))
        return error_no_memory(err);
    for (size_t i = 0; i < n_rows; i++)
        convert_from_f32(weight->tensor.type, merged + i * n, n, converted + i * row_bytes);
    return ISOTILE_OK;
}

isotile_status merge_vector(struct row_reader *reader, const struct weight *weight, size_t member,
                            const float **values, isotile_error *err) {
    if (!weight->patch)
        return read_vector(reader, weight, member, values, err);
    return merge(&(struct run){reader, weight, member, 0, weight->tensor.shape[0]}, values, err);
}
