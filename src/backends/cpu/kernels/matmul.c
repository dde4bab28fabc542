/* The matmul's work as tiles: prepare the activations once, then give each thread strips of output
 * columns. Rows go in bands whose prepared activations stay in the second-level cache while all the
 * weights pass by. */
#include "backends/cpu/kernels/matmul_strip.h"

enum {
    ITEMS_PER_THREAD = 4
};

struct matmul_job {
    struct matmul_shape shape;
    char *prepared;
    size_t n_rows, band_rows;
    size_t rows_at_once;                    /* that a thread prepares */
    size_t strip_ends[MATMUL_MAX_BRANCHES]; /* the branches' strips are numbered in one series */
};

size_t kernel_matmul_workspace(const struct op *op, size_t n_threads UNUSED) {
    return op->in[MATMUL_X].shape[0] * matmul_shape_of(op).row_bytes;
}

static void prepare_rows(void *context, size_t item, size_t thread UNUSED) {
    const struct matmul_job *job = context;
    const struct tile_kernel *kernel = job->shape.kernel;
    const struct tensor *x = &job->shape.op->in[MATMUL_X];
    size_t row = item * job->rows_at_once, end = min_size(row + job->rows_at_once, job->n_rows);
    size_t first = row - row % kernel->n_rows;
    size_t stride = min_size(kernel->n_rows, job->n_rows - first) * kernel->block_bytes;
    char *tile = job->prepared + first * job->shape.row_bytes;
    for (; row < end; row++)
        kernel->prepare(tensor_floats(x, row), x->shape[1],
                        tile + (row - first) * kernel->block_bytes, stride);
}

static struct strip find_strip(const struct matmul_job *job, size_t index) {
    size_t branch = 0;
    while (index >= job->strip_ends[branch])
        branch++;
    return (struct strip){branch, index - (branch ? job->strip_ends[branch - 1] : 0)};
}

static void multiply_strip(void *context, size_t item, size_t thread UNUSED) {
    const struct matmul_job *job = context;
    size_t n_strips = job->strip_ends[MATMUL_MAX_BRANCHES - 1], index = item % n_strips;
    size_t first = item / n_strips * job->band_rows;
    struct band band = {job->prepared + first * job->shape.row_bytes, first,
                        min_size(job->band_rows, job->n_rows - first)};
    matmul_strip(&job->shape, &band, find_strip(job, index),
                 find_strip(job, index + 1 < n_strips ? index + 1 : 0));
}

/* The weights of each strip. A gate's lie beside those of the only branch. */
static struct reads strip_reads(const struct matmul_job *job) {
    const struct op *op = job->shape.op;
    struct reads reads = {job->strip_ends[MATMUL_MAX_BRANCHES - 1],
                          job->shape.kernel->n_panels * job->shape.panel_bytes};
    for (size_t i = 0; i < MATMUL_MAX_BRANCHES; i++) {
        size_t branch = op->params.is_gated && i == 1 ? 0 : i;
        reads.ranges[i] = (struct read_range){op->in[MATMUL_WEIGHT + i].data,
                                              branch ? (uint32_t)job->strip_ends[branch - 1] : 0,
                                              (uint32_t)job->strip_ends[branch]};
    }
    return reads;
}

void kernel_matmul(const struct op *op, struct pool *pool, void *workspace) {
    struct matmul_job job = {matmul_shape_of(op), workspace, op->in[MATMUL_X].shape[0]};
    size_t n_strips = 0;
    for (size_t branch = 0; branch < MATMUL_MAX_BRANCHES; branch++) {
        n_strips += div_up(op->out[branch].shape[1], job.shape.strip_columns);
        job.strip_ends[branch] = n_strips;
    }
    size_t tile_rows = job.shape.kernel->n_rows, n_tiles = div_up(job.n_rows, tile_rows);
    job.rows_at_once = n_tiles > 1 && n_tiles < pool_size(pool) ? 1 : tile_rows;
    pool_run(pool, div_up(job.n_rows, job.rows_at_once), prepare_rows, &job);

    /* A narrow matrix has too few strips for many threads, so its bands are made thinner. */
    size_t n_bands = div_up(ITEMS_PER_THREAD * (pool_size(pool) - 1) + 1, n_strips);
    job.band_rows =
        min_size(matmul_band_rows(&job.shape, job.n_rows), div_up(n_tiles, n_bands) * tile_rows);
    struct reads reads = strip_reads(&job);
    if (job.n_rows <= job.band_rows)
        pool_run_reading(pool, &reads, multiply_strip, &job);
    else
        pool_run(pool, div_up(job.n_rows, job.band_rows) * n_strips, multiply_strip, &job);
}
