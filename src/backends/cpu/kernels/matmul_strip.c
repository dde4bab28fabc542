#include "backends/cpu/kernels/matmul_strip.h"

#include "backends/cpu/kernels/vec_math.h"

/* Where a strip's results go. */
struct columns {
    size_t branch, first, count;
    const float *biases[2]; /* of the branch and of the gate's factor, or NULL */
};

static const char *member(const struct op *op, size_t input, struct strip strip) {
    const struct tensor *stack = &op->in[input + strip.branch];
    return stack->data ? (const char *)stack->data + strip.slot * stack->stride[2] : NULL;
}

static const char *strip_weights(const struct matmul_shape *shape, struct strip strip, size_t i) {
    return member(shape->op, MATMUL_WEIGHT + i, strip) +
           strip.index * shape->kernel->n_panels * shape->panel_bytes;
}

ALWAYS_INLINE vec_f32 add_bias(const float *bias, const float *sums, size_t column, size_t n) {
    return bias ? vec_add(vec_load(sums), vec_load_up_to(bias + column, n)) : vec_load(sums);
}

static void finish_row(const struct op *op, const struct columns *columns, size_t row,
                       const float *sums, const float *gate_sums) {
    float *out = tensor_floats(&op->out[columns->branch], row);
    const struct tensor *residual = &op->in[MATMUL_RESIDUAL];
    for (size_t i = 0; i < columns->count; i += VEC_LANES) {
        size_t column = columns->first + i, n = columns->count - i;
        vec_f32 y = add_bias(columns->biases[0], sums + i, column, n);
        if (columns->branch == 0) {
            y = vec_op_activate(&op->params, y);
            if (op->params.is_gated)
                y = vec_mul(y, vec_op_gate(&op->params,
                                           add_bias(columns->biases[1], gate_sums + i, column, n)));
            if (tensor_exists(residual))
                y = vec_add(y, vec_load_up_to(tensor_floats(residual, row) + column, n));
        }
        vec_store_up_to(out + column, y, n);
    }
}

static size_t result_row(const struct band *band, size_t i) {
    return band->list ? (size_t)band->list[band->first_row + i] : band->first_row + i;
}

/* Outputs and residuals are visited a few lines a row, which no hardware prefetcher follows. */
static void fetch_rows(const struct tensor *tensor, const struct columns *columns,
                       const struct band *band, size_t first, size_t n_rows) {
    for (size_t r = first; tensor_exists(tensor) && r < first + n_rows; r++)
        for (size_t i = 0; i < columns->count; i += VEC_LANES)
            __builtin_prefetch(tensor_floats(tensor, result_row(band, r)) + columns->first + i, 0,
                               2);
}

void matmul_strip(const struct matmul_shape *shape, const struct band *band, struct strip strip,
                  struct strip next) {
    const struct op *op = shape->op;
    const struct tile_kernel *kernel = shape->kernel;
    size_t first = strip.index * shape->strip_columns;
    struct columns columns = {
        strip.branch, first,
        min_size(shape->strip_columns, op->out[strip.branch].shape[1] - first)};
    for (size_t i = 0; i <= op->params.is_gated; i++)
        columns.biases[i] = (const float *)member(op, MATMUL_BIAS + i, strip);

    /* Between them, this strip's whole tiles fetch the next strip's weights. */
    size_t n_lines = kernel->n_panels * shape->panel_bytes / CACHE_LINE, n_lines_ahead = 0;
    if (band->n_rows >= kernel->n_rows)
        n_lines_ahead = div_up(n_lines, band->n_rows / kernel->n_rows * shape->n_blocks);
    size_t n_fetched = 0;
    for (size_t row = 0; row < band->n_rows; row += kernel->n_rows) {
        size_t n_rows = min_size(kernel->n_rows, band->n_rows - row);
        fetch_rows(&op->out[strip.branch], &columns, band, row, n_rows);
        if (strip.branch == 0)
            fetch_rows(&op->in[MATMUL_RESIDUAL], &columns, band, row, n_rows);
        _Alignas(CACHE_LINE) float sums[2][TILE_MAX_ROWS][TILE_MAX_COLUMNS];
        for (size_t i = 0; i <= op->params.is_gated; i++) {
            struct tile_job tile = {.weights = strip_weights(shape, strip, i),
                                    .panel_bytes = shape->panel_bytes,
                                    .prepared = band->prepared + row * shape->row_bytes,
                                    .n_blocks = shape->n_blocks,
                                    .ahead = strip_weights(shape, next, i) + n_fetched * CACHE_LINE,
                                    .n_lines_ahead = n_fetched < n_lines ? n_lines_ahead : 0};
            kernel->multiply[n_rows - 1](&tile, sums[i]);
        }
        n_fetched = min_size(n_lines, n_fetched + n_lines_ahead * shape->n_blocks);
        for (size_t r = 0; r < n_rows; r++)
            finish_row(op, &columns, result_row(band, row + r), sums[0][r], sums[1][r]);
    }
}
