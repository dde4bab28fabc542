#include "backends/cpu/kernels/matmul_strip.h"

#include "backends/cpu/kernels/vec_math.h"

/* A tensor's part in a strip's columns. */
struct columns {
    float *data;
    size_t stride;
};

/* What becomes of a strip's sums. It is a copy, which no store of a result makes us read again. */
struct ending {
    struct columns out, residual; /* the latter's data may be NULL */
    size_t n_columns;
    const float *biases[2]; /* of the branch and of the gate's factor, or NULL */
    const struct op_params *params;
};

typedef float tile_sums[TILE_MAX_ROWS][TILE_MAX_COLUMNS];

/* The usual endings have code of their own. */
static const struct op_params as_it_is = {.activation = ACTIVATION_NONE};
static const struct op_params swiglu = {.activation = ACTIVATION_SILU, .is_gated = true};

static const char *member(const struct op *op, size_t input, struct strip strip) {
    const struct tensor *stack = &op->in[input + strip.branch];
    return stack->data ? (const char *)stack->data + strip.slot * stack->stride[2] : NULL;
}

static const char *strip_weights(const struct matmul_shape *shape, struct strip strip, size_t i) {
    return member(shape->op, MATMUL_WEIGHT + i, strip) +
           strip.index * shape->kernel->n_panels * shape->panel_bytes;
}

static struct columns columns_of(const struct tensor *tensor, size_t first) {
    return (struct columns){(float *)tensor->data + first, tensor->stride[0]};
}

static bool ends_like(const struct op_params *a, const struct op_params *b) {
    return a->activation == b->activation && a->is_gated == b->is_gated && !(a->gate.limit > 0) &&
           !(a->gate.slope > 0);
}

static struct ending find_ending(const struct matmul_shape *shape, struct strip strip) {
    const struct op *op = shape->op;
    size_t first = strip.index * shape->strip_columns;
    struct ending ending = {
        .out = columns_of(&op->out[strip.branch], first),
        .n_columns = min_size(shape->strip_columns, op->out[strip.branch].shape[1] - first),
        .params = strip.branch > 0 || ends_like(&op->params, &as_it_is) ? &as_it_is
                  : ends_like(&op->params, &swiglu)                     ? &swiglu
                                                                        : &op->params};
    if (strip.branch == 0 && tensor_exists(&op->in[MATMUL_RESIDUAL]))
        ending.residual = columns_of(&op->in[MATMUL_RESIDUAL], first);
    for (size_t i = 0; i <= op->params.is_gated; i++) {
        const float *bias = (const float *)member(op, MATMUL_BIAS + i, strip);
        ending.biases[i] = bias ? bias + first : NULL;
    }
    return ending;
}

ALWAYS_INLINE size_t result_row(const struct band *band, size_t i) {
    return band->list ? (size_t)band->list[band->first_row + i] : band->first_row + i;
}

ALWAYS_INLINE vec_f32 add_bias(const float *bias, const float *sums, size_t i, size_t n) {
    return bias ? vec_add(vec_load(sums + i), vec_load_up_to(bias + i, n)) : vec_load(sums + i);
}

ALWAYS_INLINE void finish_tile(const struct ending *ending, const struct op_params *params,
                               const size_t *rows, size_t n_rows, tile_sums *sums) {
    for (size_t i = 0; i < ending->n_columns; i += VEC_LANES) {
        size_t n = ending->n_columns - i;
        for (size_t r = 0; r < n_rows; r++) {
            vec_f32 y = vec_op_activate(params, add_bias(ending->biases[0], sums[0][r], i, n));
            if (params->is_gated)
                y = vec_mul(y, vec_op_gate(params, add_bias(ending->biases[1], sums[1][r], i, n)));
            const struct columns *residual = &ending->residual;
            if (residual->data)
                y = vec_add(y, vec_load_up_to(residual->data + rows[r] * residual->stride + i, n));
            vec_store_up_to(ending->out.data + rows[r] * ending->out.stride + i, y, n);
        }
    }
}

/* Outputs and residuals are visited a few lines a row, which no hardware prefetcher follows. */
ALWAYS_INLINE void fetch_row(struct columns columns, size_t row, size_t n_columns) {
    for (size_t i = 0; i < n_columns; i += VEC_LANES)
        __builtin_prefetch(columns.data + row * columns.stride + i, 0, 3);
}

void matmul_strip(const struct matmul_shape *shape, const struct band *band, struct strip strip,
                  struct strip next) {
    const struct op *op = shape->op;
    const struct tile_kernel *kernel = shape->kernel;
    const struct ending ending = find_ending(shape, strip);

    /* Between them, this strip's whole tiles fetch the next strip's weights. */
    size_t n_lines = kernel->n_panels * shape->panel_bytes / CACHE_LINE, n_lines_ahead = 0;
    if (band->n_rows >= kernel->n_rows)
        n_lines_ahead = div_up(n_lines, band->n_rows / kernel->n_rows * shape->n_blocks);
    size_t n_fetched = 0;
    for (size_t row = 0; row < band->n_rows; row += kernel->n_rows) {
        size_t n_rows = min_size(kernel->n_rows, band->n_rows - row);
        size_t rows[TILE_MAX_ROWS];
        for (size_t r = 0; r < n_rows; r++) {
            rows[r] = result_row(band, row + r);
            fetch_row(ending.out, rows[r], ending.n_columns);
            if (ending.residual.data)
                fetch_row(ending.residual, rows[r], ending.n_columns);
        }
        _Alignas(CACHE_LINE) tile_sums sums[2];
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
        if (ending.params == &as_it_is)
            finish_tile(&ending, &as_it_is, rows, n_rows, sums);
        else if (ending.params == &swiglu)
            finish_tile(&ending, &swiglu, rows, n_rows, sums);
        else
            finish_tile(&ending, ending.params, rows, n_rows, sums);
    }
}
