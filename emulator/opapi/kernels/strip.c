/* The matrix product for a FLOAT weight whose rows are contiguous. Lanes run across its columns,
 * so it is read in long runs, and one row of x costs a sixteenth of a tile. Each sum has the terms
 * and the order that product.c gives it. */
#include "backends/cpu/kernels/vec_math.h"
#include "opapi/kernels/names.h"

#include <string.h>

enum {
    STEP_TERMS = 8, /* weight rows that are read side by side; more would evict each other */
    MOST_ROWS = VEC_ACCUMULATORS < (int)TILE_ROWS ? 6 : TILE_ROWS
};

/* Some terms of every sum of the strip. */
struct step {
    const float *x; /* [n_terms][TILE_ROWS] */
    const char *weights;
    size_t n_terms, row_bytes, n_columns;
    size_t width; /* of a row of sums: n_columns in whole vectors */
};

ALWAYS_INLINE void add_vector(const struct step *step, size_t n_terms, size_t first_row,
                              size_t n_rows, size_t column, size_t n_lanes, float *sums) {
    vec_f32 held[MOST_ROWS];
    sums += first_row * step->width + column;
    UNROLL
    for (size_t r = 0; r < n_rows; r++)
        held[r] = vec_load(sums + r * step->width);
    const char *from = step->weights + column * sizeof(float);
    const float *x = step->x + first_row;
    for (size_t k = 0; k < n_terms; k++, from += step->row_bytes, x += TILE_ROWS) {
        if (first_row == 0)
            __builtin_prefetch(from + STEP_TERMS * step->row_bytes, 0, 2);
        vec_f32 weights = vec_load_up_to((const float *)from, n_lanes);
        UNROLL
        for (size_t r = 0; r < n_rows; r++)
            held[r] = vec_fma(vec_splat(x[r]), weights, held[r]);
    }
    UNROLL
    for (size_t r = 0; r < n_rows; r++)
        vec_store(sums + r * step->width, held[r]);
}

ALWAYS_INLINE void add_rows(const struct step *given, size_t first_row, size_t n_rows,
                            float *sums) {
    const struct step step = *given;
    size_t column = 0;
    for (; step.n_terms == STEP_TERMS && column + VEC_LANES <= step.n_columns; column += VEC_LANES)
        add_vector(&step, STEP_TERMS, first_row, n_rows, column, VEC_LANES, sums);
    for (; column < step.n_columns; column += VEC_LANES)
        add_vector(&step, step.n_terms, first_row, n_rows, column, step.n_columns - column, sums);
}

static void add_step(const struct step *step, size_t n_rows, float *sums) {
    size_t row = 0;
    for (; row + MOST_ROWS <= n_rows; row += MOST_ROWS)
        add_rows(step, row, MOST_ROWS, sums);
    for (; row + 4 <= n_rows; row += 4)
        add_rows(step, row, 4, sums);
    for (; row < n_rows; row++)
        add_rows(step, row, 1, sums);
}

static void add_floats(float *to, const float *terms, size_t n) {
    for (size_t i = 0; i < n; i += VEC_LANES)
        vec_store(to + i, vec_add(vec_load(to + i), vec_load_up_to(terms + i, n - i)));
}

void heavy_multiply_strip(const struct product *product, const float *packed, size_t first_column,
                          size_t n_columns, float *scratch) {
    const struct grid *weight = &product->weight, *bias = &product->bias, *out = &product->out;
    struct step step = {.row_bytes = (size_t)weight->strides[0] * sizeof(float),
                        .n_columns = n_columns,
                        .width = round_up(n_columns, VEC_LANES)};
    size_t n_sums = product->n_rows * step.width;
    float *totals = scratch, *sums = scratch + n_sums;
    memset(totals, 0, n_sums * sizeof *totals);
    for (size_t k = 0; k < product->depth;) {
        memset(sums, 0, n_sums * sizeof *sums);
        for (size_t end = k + min_size(product->span, product->depth - k); k < end;
             k += step.n_terms) {
            step.n_terms = min_size(STEP_TERMS, end - k);
            step.x = packed + k * TILE_ROWS;
            step.weights =
                weight->data + (size_t)grid_index(weight, k, first_column, 0, 0) * sizeof(float);
            add_step(&step, product->n_rows, sums);
        }
        add_floats(totals, sums, n_sums);
    }
    for (size_t r = 0; r < product->n_rows; r++, totals += step.width) {
        if (bias->data) {
            heavy_read(bias, grid_index(bias, r, first_column, 0, 0), bias->strides[1], n_columns,
                       sums);
            add_floats(totals, sums, n_columns);
        }
        heavy_write(out, grid_index(out, r, first_column, 0, 0), out->strides[1], n_columns,
                    totals);
    }
}
