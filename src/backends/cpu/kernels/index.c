/* The indexer, for as many rows at a time as there are threads: all of them score runs of entries,
 * and then each selects for one row. */
#include "backends/cpu/kernels/records.h"

enum {
    RUN_ENTRIES = 40 * RECORD_RUN
};

struct index_job {
    const struct op *op;
    size_t size, n_heads, n_lanes;
    size_t order_bytes, thread_bytes, row_floats;
    char *threads;
    float *scores; /* for each row at hand */
    size_t first_row, runs_per_row;
};

static struct index_job describe(const struct op *op) {
    struct index_job job = {op, op->in[LATENT_RECORDS].shape[2], op->in[INDEX_WEIGHTS].shape[1]};
    job.n_lanes = round_up(job.n_heads, VEC_LANES);
    job.row_floats = round_up(index_most_entries(op), VEC_LANES);
    job.order_bytes = ordering_scratch_bytes(job.row_floats);
    size_t n_floats = job.n_lanes * (job.size + RECORD_RUN) + RECORD_RUN * job.size;
    job.thread_bytes = max_size(job.order_bytes, round_up(n_floats * sizeof(float), CACHE_LINE));
    return job;
}

size_t kernel_index_workspace(const struct op *op, size_t n_threads) {
    struct index_job job = describe(op);
    return n_threads * (job.thread_bytes + job.row_floats * sizeof(float));
}

static float sum_heads(const float *dots, const float *weights, size_t n_heads) {
    vec_f32 sums = vec_zero();
    for (size_t head = 0; head < n_heads; head += VEC_LANES)
        sums = vec_fma(vec_load_up_to(weights + head, n_heads - head),
                       vec_max(vec_load(dots + head), vec_zero()), sums);
    float sum = vec_fold(sums) + 0.0f;
    return sum == sum ? sum : -INFINITY;
}

static void score_run(void *context, size_t item, size_t thread) {
    const struct index_job *job = context;
    const struct op *op = job->op;
    size_t row = job->first_row + item / job->runs_per_row;
    struct entries run = latent_entries(op, row);
    size_t first = item % job->runs_per_row * RUN_ENTRIES;
    size_t end = min_size(run.end, first + RUN_ENTRIES);
    if (run.end <= op->params.n_parts || first >= end)
        return;
    float *turned = (float *)(job->threads + thread * job->thread_bytes);
    float *dots = turned + job->n_lanes * job->size, *wide = dots + job->n_lanes * RECORD_RUN;
    float *scores = job->scores + (row - job->first_row) * job->row_floats;
    turn_queries(tensor_floats(&op->in[KV_ROWS], row), job->n_heads, job->size, job->n_lanes,
                 turned);
    for (run.first = first; run.first < end; run.first = run.end) {
        run.end = min_size(end, run.first + RECORD_RUN);
        dot_records(&run, turned, job->n_lanes, wide, dots);
        for (size_t i = run.first; i < run.end; i++)
            scores[i] = sum_heads(dots + (i - run.first) * job->n_lanes,
                                  tensor_floats(&op->in[INDEX_WEIGHTS], row), job->n_heads);
    }
}

static void select_row(void *context, size_t item, size_t thread) {
    const struct index_job *job = context;
    size_t row = job->first_row + item;
    index_select(job->scores + item * job->row_floats, latent_entries(job->op, row).end,
                 job->op->params.n_parts, kernel_order_row,
                 job->threads + thread * job->thread_bytes, tensor_row(&job->op->out[0], row));
}

void kernel_index(const struct op *op, struct pool *pool, void *workspace) {
    struct index_job job = describe(op);
    size_t n_threads = pool_size(pool), n_rows = op->in[KV_ROWS].shape[0];
    job.threads = workspace;
    job.scores = (float *)(job.threads + n_threads * job.thread_bytes);
    for (; job.first_row < n_rows; job.first_row += n_threads) {
        size_t n_at_hand = min_size(n_threads, n_rows - job.first_row), most = 0;
        for (size_t i = 0; i < n_at_hand; i++)
            most = max_size(most, latent_entries(op, job.first_row + i).end);
        job.runs_per_row = div_up(most, RUN_ENTRIES);
        if (most > op->params.n_parts)
            pool_run(pool, n_at_hand * job.runs_per_row, score_run, &job);
        pool_run(pool, n_at_hand, select_row, &job);
    }
}
