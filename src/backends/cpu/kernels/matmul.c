/* The matmul's work as tiles: prepare the activations once, then give each thread strips of output
 * columns. Rows go in bands whose prepared activations stay in the second-level cache while all the
 * weights pass by. Bias, activation, gate and residual are applied as each tile ends. */
#include "backends/cpu/kernels/matmul_tile.h"
#include "backends/cpu/kernels/vec_math.h"

enum {
    BAND_BYTES = 384 << 10
};

struct matmul_job {
    const struct op *op;
    const struct tile_kernel *kernel;
    char *prepared;
    size_t n_rows, n_blocks, row_bytes, panel_bytes;
    size_t band_rows;
    size_t strip_ends[MATMUL_MAX_BRANCHES]; /* the branches' strips are numbered in one series */
};

static size_t prepared_row_bytes(const struct op *op) {
    return div_up(op->in[MATMUL_X].shape[1], QUANT_BLOCK) *
           tile_kernels[op->in[MATMUL_WEIGHT].type].block_bytes;
}

size_t kernel_matmul_workspace(const struct op *op, size_t n_threads UNUSED) {
    return op->in[MATMUL_X].shape[0] * prepared_row_bytes(op);
}

static void prepare_tile(void *context, size_t tile, size_t thread UNUSED) {
    const struct matmul_job *job = context;
    const struct tile_kernel *kernel = job->kernel;
    const struct tensor *x = &job->op->in[MATMUL_X];
    size_t first = tile * kernel->n_rows, n_rows = min_size(kernel->n_rows, job->n_rows - first);
    for (size_t r = 0; r < n_rows; r++)
        kernel->prepare(tensor_floats(x, first + r), x->shape[1],
                        job->prepared + first * job->row_bytes + r * kernel->block_bytes,
                        n_rows * kernel->block_bytes);
}

/* Some columns of one branch's output. */
struct strip {
    size_t branch, column, n_columns;
    size_t weight_offset;
};

static struct strip find_strip(const struct matmul_job *job, size_t index) {
    size_t branch = 0, width = job->kernel->n_panels * PANEL;
    while (index >= job->strip_ends[branch])
        branch++;
    index -= branch ? job->strip_ends[branch - 1] : 0;
    return (struct strip){branch, index * width,
                          min_size(width, job->op->out[branch].shape[1] - index * width),
                          index * job->kernel->n_panels * job->panel_bytes};
}

static const char *strip_weights(const struct op *op, const struct strip *strip, size_t branch) {
    return (const char *)op->in[MATMUL_WEIGHT + branch].data + strip->weight_offset;
}

ALWAYS_INLINE vec_f32 add_bias(const struct op *op, size_t branch, const float *sums, size_t column,
                               size_t n) {
    const float *bias = op->in[MATMUL_BIAS + branch].data;
    return bias ? vec_add(vec_load(sums), vec_load_up_to(bias + column, n)) : vec_load(sums);
}

static void finish_row(const struct op *op, const struct strip *strip, size_t row,
                       const float *sums, const float *gate_sums) {
    float *out = tensor_floats(&op->out[strip->branch], row);
    const struct tensor *residual = &op->in[MATMUL_RESIDUAL];
    for (size_t i = 0; i < strip->n_columns; i += VEC_LANES) {
        size_t column = strip->column + i, n = strip->n_columns - i;
        vec_f32 y = add_bias(op, strip->branch, sums + i, column, n);
        if (strip->branch == 0) {
            y = vec_activate(op->params.activation, y);
            if (op->params.is_gated)
                y = vec_mul(y, add_bias(op, 1, gate_sums + i, column, n));
            if (tensor_exists(residual))
                y = vec_add(y, vec_load_up_to(tensor_floats(residual, row) + column, n));
        }
        vec_store_up_to(out + column, y, n);
    }
}

/* Outputs and residuals are visited a few lines a row, which no hardware prefetcher follows. */
static void fetch_rows(const struct tensor *tensor, const struct strip *strip, size_t first,
                       size_t n_rows) {
    for (size_t r = 0; tensor_exists(tensor) && r < n_rows; r++)
        for (size_t i = 0; i < strip->n_columns; i += VEC_LANES)
            __builtin_prefetch(tensor_floats(tensor, first + r) + strip->column + i, 0, 2);
}

static void multiply_strip(void *context, size_t item, size_t thread UNUSED) {
    const struct matmul_job *job = context;
    const struct op *op = job->op;
    const struct tile_kernel *kernel = job->kernel;
    size_t n_strips = job->strip_ends[MATMUL_MAX_BRANCHES - 1], index = item % n_strips;
    size_t first = item / n_strips * job->band_rows;
    size_t end = min_size(first + job->band_rows, job->n_rows);
    struct strip strip = find_strip(job, index);
    struct strip next = find_strip(job, index + 1 < n_strips ? index + 1 : 0);

    /* Between them, this strip's whole tiles fetch the next strip's weights. */
    size_t n_lines = kernel->n_panels * job->panel_bytes / CACHE_LINE, n_lines_ahead = 0;
    if (end - first >= kernel->n_rows)
        n_lines_ahead = div_up(n_lines, (end - first) / kernel->n_rows * job->n_blocks);
    size_t n_fetched = 0;
    for (size_t row = first; row < end; row += kernel->n_rows) {
        size_t n_rows = min_size(kernel->n_rows, end - row);
        fetch_rows(&op->out[strip.branch], &strip, row, n_rows);
        if (strip.branch == 0)
            fetch_rows(&op->in[MATMUL_RESIDUAL], &strip, row, n_rows);
        _Alignas(CACHE_LINE) float sums[2][TILE_MAX_ROWS][TILE_MAX_COLUMNS];
        for (size_t i = 0; i <= op->params.is_gated; i++) {
            struct tile_job tile = {.weights = strip_weights(op, &strip, strip.branch + i),
                                    .panel_bytes = job->panel_bytes,
                                    .prepared = job->prepared + row * job->row_bytes,
                                    .n_blocks = job->n_blocks,
                                    .ahead = strip_weights(op, &next, next.branch + i) +
                                             n_fetched * CACHE_LINE,
                                    .n_lines_ahead = n_fetched < n_lines ? n_lines_ahead : 0};
            kernel->multiply[n_rows - 1](&tile, sums[i]);
        }
        n_fetched = min_size(n_lines, n_fetched + n_lines_ahead * job->n_blocks);
        for (size_t r = 0; r < n_rows; r++)
            finish_row(op, &strip, row + r, sums[0][r], sums[1][r]);
    }
}

void kernel_matmul(const struct op *op, struct pool *pool, void *workspace) {
    const struct tile_kernel *kernel = &tile_kernels[op->in[MATMUL_WEIGHT].type];
    struct matmul_job job = {.op = op,
                             .kernel = kernel,
                             .prepared = workspace,
                             .n_rows = op->in[MATMUL_X].shape[0],
                             .n_blocks = div_up(op->in[MATMUL_X].shape[1], QUANT_BLOCK),
                             .row_bytes = prepared_row_bytes(op),
                             .panel_bytes = packed_panel_bytes(&op->in[MATMUL_WEIGHT])};
    size_t n_strips = 0;
    for (size_t branch = 0; branch < MATMUL_MAX_BRANCHES; branch++) {
        n_strips += div_up(op->out[branch].shape[1], kernel->n_panels * PANEL);
        job.strip_ends[branch] = n_strips;
    }
    size_t n_tiles = div_up(job.n_rows, kernel->n_rows);
    /* A band of very long rows may overflow the cache, but is never thin enough to wait. */
    size_t most_tiles = max_size(8, BAND_BYTES / (kernel->n_rows * job.row_bytes));
    job.band_rows = div_up(n_tiles, div_up(n_tiles, most_tiles)) * kernel->n_rows;

    pool_run(pool, n_tiles, prepare_tile, &job);
    pool_run(pool, div_up(job.n_rows, job.band_rows) * n_strips, multiply_strip, &job);
}
