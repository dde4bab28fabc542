/* The grouped matmul. The pairs are sorted by their matrices, and those of one matrix form a band,
 * so its weights are read once. A thread lays a band out in memory of its own when it comes to the
 * first of its strips, which it has mostly to itself, so the band never leaves its cache. */
#include "backends/cpu/kernels/matmul_strip.h"
#include "ops/experts.h"

struct group {
    uint32_t slot, first, n_pairs; /* among the sorted pairs */
};

struct thread_band {
    const struct group *group; /* that it holds, or NULL */
    _Alignas(CACHE_LINE) char prepared[];
};

struct grouped_job {
    struct op member;
    struct matmul_shape shape;
    size_t n_pairs, pairs_per_input, n_groups, n_strips;
    int32_t *slots, *pairs;
    struct group *groups;
    char *order_scratch;
    char *inputs; /* prepared row by row, if pairs share them */
    char *threads;
    size_t thread_bytes;
};

static void *carve(char *workspace, size_t *n_used, size_t n_bytes) {
    *n_used += round_up(n_bytes, CACHE_LINE);
    return workspace ? workspace + *n_used - round_up(n_bytes, CACHE_LINE) : NULL;
}

/* Returns the bytes of workspace, which may be NULL. */
static size_t lay_out(struct grouped_job *job, const struct op *op, size_t n_threads,
                      char *workspace) {
    *job =
        (struct grouped_job){grouped_member(op, 0), .pairs_per_input = grouped_pairs_per_input(op)};
    job->shape = matmul_shape_of(&job->member);
    job->n_strips = div_up(job->member.out[0].shape[1], job->shape.strip_columns);
    size_t n = job->n_pairs = job->member.out[0].shape[0], n_used = 0;
    size_t n_shared = job->pairs_per_input > 1 ? n / job->pairs_per_input : 0;
    size_t band_rows = min_size(n, job->shape.most_band_tiles * job->shape.kernel->n_rows);
    job->thread_bytes =
        sizeof(struct thread_band) + round_up(band_rows * job->shape.row_bytes, CACHE_LINE);
    job->slots = carve(workspace, &n_used, n * sizeof *job->slots);
    job->pairs = carve(workspace, &n_used, n * sizeof *job->pairs);
    job->groups = carve(workspace, &n_used, n * sizeof *job->groups);
    job->order_scratch = carve(workspace, &n_used, ordering_scratch_bytes(n));
    job->inputs = carve(workspace, &n_used, n_shared * job->shape.row_bytes);
    job->threads = carve(workspace, &n_used, n_threads * job->thread_bytes);
    return n_used;
}

size_t kernel_grouped_workspace(const struct op *op, size_t n_threads) {
    struct grouped_job job;
    return lay_out(&job, op, n_threads, NULL);
}

static void form_groups(struct grouped_job *job, const struct op *op) {
    size_t n = job->n_pairs;
    for (size_t pair = 0; pair < n; pair++)
        job->slots[pair] = (int32_t)grouped_slot(op, pair);
    kernel_order_row(&(struct ordering){DTYPE_I32, job->slots, n, n, .positions = job->pairs},
                     job->order_scratch);
    for (size_t first = 0, end = 0; first < n; first = end) {
        int32_t slot = job->slots[job->pairs[first]];
        while (end < n && job->slots[job->pairs[end]] == slot)
            end++;
        size_t band_rows = matmul_band_rows(&job->shape, end - first);
        for (size_t at = first; at < end; at += band_rows)
            job->groups[job->n_groups++] = (struct group){(uint32_t)slot, (uint32_t)at,
                                                          (uint32_t)min_size(band_rows, end - at)};
    }
}

static void prepare_row(const struct grouped_job *job, size_t input, char *blocks, size_t stride) {
    const struct tensor *x = &job->member.in[MATMUL_X];
    job->shape.kernel->prepare(tensor_floats(x, input), x->shape[1], blocks, stride);
}

static void prepare_input(void *context, size_t input, size_t thread UNUSED) {
    const struct grouped_job *job = context;
    prepare_row(job, input, job->inputs + input * job->shape.row_bytes,
                job->shape.kernel->block_bytes);
}

static void prepare_band(const struct grouped_job *job, const struct group *group, char *prepared) {
    size_t tile_rows = job->shape.kernel->n_rows, block_bytes = job->shape.kernel->block_bytes;
    for (size_t i = 0; i < group->n_pairs; i++) {
        size_t first = i - i % tile_rows, pair = (size_t)job->pairs[group->first + i];
        size_t stride = min_size(tile_rows, group->n_pairs - first) * block_bytes;
        char *to = prepared + first * job->shape.row_bytes + (i - first) * block_bytes;
        if (job->pairs_per_input == 1) {
            prepare_row(job, pair, to, stride);
            continue;
        }
        const char *from = job->inputs + pair / job->pairs_per_input * job->shape.row_bytes;
        for (size_t block = 0; block < job->shape.n_blocks; block++)
            memcpy(to + block * stride, from + block * block_bytes, block_bytes);
    }
}

static struct thread_band *band_of(const struct grouped_job *job, size_t thread) {
    return (struct thread_band *)(job->threads + thread * job->thread_bytes);
}

static struct strip find_strip(const struct grouped_job *job, size_t item) {
    return (struct strip){0, item % job->n_strips,
                          job->groups[item / job->n_strips % job->n_groups].slot};
}

static void multiply_strip(void *context, size_t item, size_t thread) {
    const struct grouped_job *job = context;
    const struct group *group = &job->groups[item / job->n_strips];
    struct thread_band *own = band_of(job, thread);
    if (own->group != group)
        prepare_band(job, own->group = group, own->prepared);
    matmul_strip(&job->shape,
                 &(struct band){own->prepared, group->first, group->n_pairs, job->pairs},
                 find_strip(job, item), find_strip(job, item + 1));
}

void kernel_grouped_matmul(const struct op *op, struct pool *pool, void *workspace) {
    struct grouped_job job;
    lay_out(&job, op, pool_size(pool), workspace);
    form_groups(&job, op);
    for (size_t thread = 0; thread < pool_size(pool); thread++)
        band_of(&job, thread)->group = NULL;
    if (job.pairs_per_input > 1)
        pool_run(pool, job.n_pairs / job.pairs_per_input, prepare_input, &job);
    pool_run(pool, job.n_groups * job.n_strips, multiply_strip, &job);
}
