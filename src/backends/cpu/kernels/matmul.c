/* The matmul's work as tiles: prepare the activations once, then give each thread strips of output
 * columns. Rows go in bands whose prepared activations stay in the second-level cache while all the
 * weights pass by. */
#include "backends/cpu/kernels/matmul_strip.h"

struct matmul_job {
    struct matmul_shape shape;
    char *prepared;
    size_t n_rows, band_rows;
    size_t strip_ends[MATMUL_MAX_BRANCHES]; /* the branches' strips are numbered in one series */
};

size_t kernel_matmul_workspace(const struct op *op, size_t n_threads UNUSED) {
    return op->in[MATMUL_X].shape[0] * matmul_shape_of(op).row_bytes;
}

static void prepare_tile(void *context, size_t tile, size_t thread UNUSED) {
    const struct matmul_job *job = context;
    const struct tile_kernel *kernel = job->shape.kernel;
    const struct tensor *x = &job->shape.op->in[MATMUL_X];
    size_t first = tile * kernel->n_rows, n_rows = min_size(kernel->n_rows, job->n_rows - first);
    for (size_t r = 0; r < n_rows; r++)
        kernel->prepare(tensor_floats(x, first + r), x->shape[1],
                        job->prepared + first * job->shape.row_bytes + r * kernel->block_bytes,
                        n_rows * kernel->block_bytes);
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

void kernel_matmul(const struct op *op, struct pool *pool, void *workspace) {
    struct matmul_job job = {matmul_shape_of(op), workspace, op->in[MATMUL_X].shape[0]};
    size_t n_strips = 0;
    for (size_t branch = 0; branch < MATMUL_MAX_BRANCHES; branch++) {
        n_strips += div_up(op->out[branch].shape[1], job.shape.strip_columns);
        job.strip_ends[branch] = n_strips;
    }
    job.band_rows = matmul_band_rows(&job.shape, job.n_rows);
    pool_run(pool, div_up(job.n_rows, job.shape.kernel->n_rows), prepare_tile, &job);
    pool_run(pool, div_up(job.n_rows, job.band_rows) * n_strips, multiply_strip, &job);
}
