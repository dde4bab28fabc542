/* Segment sums and the sparse product. A row is one chain, so long rows advance four at a time to
 * hide its latency; the processor overlaps short ones by itself. */
#include "backends/cpu/kernels/arrays/parts.h"

#include <stdatomic.h>

enum {
    N_TOGETHER = 4,
    LONG_ROW = 24,
    CHECKED_AHEAD = 2048 /* columns, few enough to be in the first cache when they are used */
};

struct dot_job {
    const struct op *op;
    struct parts work;  /* of rows plus entries */
    const void *vector; /* in the sum type */
    atomic_bool has_bad_column;
};

struct operands {
    const void *values, *vector;
    const uint32_t *columns;
};

ALWAYS_INLINE struct wide step(enum dtype type, bool has_vector, struct operands in, size_t k,
                               struct wide sum) {
    struct wide value = lane_load(type, in.values, k);
    if (!has_vector)
        return wide_add(sum, value);
    return wide_fma(value, wide_load(element_sum_type(type), in.vector, in.columns[k]), sum);
}

ALWAYS_INLINE struct wide chain(enum dtype type, bool has_vector, struct operands in, size_t first,
                                size_t end, struct wide sum) {
    for (size_t k = first; k < end; k++)
        sum = step(type, has_vector, in, k, sum);
    return sum;
}

ALWAYS_INLINE void sum_rows(enum dtype type, bool has_vector, const struct dot_job *job, size_t row,
                            size_t end) {
    const struct op *op = job->op;
    const uint32_t *indptr = op->in[SEGMENT_INDPTR].data;
    struct operands in = {op->in[ARRAY_X].data, job->vector, op->in[SEGMENT_COLUMNS].data};
    if (indptr[end] - indptr[row] >= (end - row) * LONG_ROW) {
        for (; row + N_TOGETHER <= end; row += N_TOGETHER) {
            struct wide sums[N_TOGETHER] = {0};
            size_t firsts[N_TOGETHER], n = SIZE_MAX;
            UNROLL
            for (size_t r = 0; r < N_TOGETHER; r++) {
                firsts[r] = indptr[row + r];
                n = min_size(n, indptr[row + r + 1] - firsts[r]);
            }
            for (size_t k = 0; k < n; k++) {
                UNROLL
                for (size_t r = 0; r < N_TOGETHER; r++) {
                    sums[r] = step(type, has_vector, in, firsts[r] + k, sums[r]);
                }
            }
            UNROLL
            for (size_t r = 0; r < N_TOGETHER; r++) {
                segment_finish(
                    element_sum_type(type), op, row + r,
                    chain(type, has_vector, in, firsts[r] + n, indptr[row + r + 1], sums[r]));
            }
        }
    }
    for (; row < end; row++)
        segment_finish(element_sum_type(type), op, row,
                       chain(type, has_vector, in, indptr[row], indptr[row + 1], (struct wide){0}));
}

/* The first row that has at least `work` rows and entries before it. */
static size_t row_after(const uint32_t *indptr, size_t row, size_t end, size_t work) {
    while (row < end) {
        size_t middle = (row + end) / 2;
        if (middle + indptr[middle] < work)
            row = middle + 1;
        else
            end = middle;
    }
    return row;
}

static void run_part(void *context, size_t part, size_t thread UNUSED) {
    struct dot_job *job = context;
    const struct op *op = job->op;
    const uint32_t *indptr = op->in[SEGMENT_INDPTR].data;
    size_t n_rows = array_length(&op->out[ARRAY_OUT]);
    size_t row = row_after(indptr, 0, n_rows, part_first(&job->work, part));
    size_t end = row_after(indptr, row, n_rows, part_end(&job->work, part));
    while (row < end) {
        size_t stop = row_after(indptr, row, min_size(end, row + CHECKED_AHEAD),
                                row + indptr[row] + CHECKED_AHEAD);
        stop = min_size(end, row + round_up(stop - row, N_TOGETHER));
        if (!tensor_exists(&op->in[SEGMENT_VECTOR])) {
            FOR_ANY_TYPE(op->in[ARRAY_X].type, sum_rows, false, job, row, stop)
        } else if (lanes_are_below(op->in[SEGMENT_COLUMNS].data, indptr[row], indptr[stop],
                                   array_length(&op->in[SEGMENT_VECTOR]))) {
            FOR_ANY_TYPE(op->in[ARRAY_X].type, sum_rows, true, job, row, stop)
        } else {
            atomic_store(&job->has_bad_column, true);
            return;
        }
        row = stop;
    }
}

ALWAYS_INLINE void widen(enum dtype type, const void *x, size_t n, void *out) {
    for (size_t i = 0; i < n; i += VEC_LANES)
        lanes_store_wide(DTYPE_I32, out, i, n - i, lanes_load_wide(type, x, i, n - i));
}

size_t kernel_segment_dot_workspace(const struct op *op, size_t n_threads UNUSED) {
    const struct tensor *vector = &op->in[SEGMENT_VECTOR];
    return element_bytes(vector->type) < 4 ? array_length(vector) * 4 : 0;
}

void kernel_segment_dot(const struct op *op, struct pool *pool, void *workspace) {
    const struct tensor *vector = &op->in[SEGMENT_VECTOR];
    size_t n_rows = array_length(&op->out[ARRAY_OUT]);
    size_t work = n_rows + ((const uint32_t *)op->in[SEGMENT_INDPTR].data)[n_rows];
    struct dot_job job = {op, parts_of(pool, work, 8 << 10, 8), vector->data};
    if (kernel_segment_dot_workspace(op, 1)) {
        FOR_ANY_TYPE(vector->type, widen, vector->data, array_length(vector), workspace)
        job.vector = workspace;
    }
    pool_run(pool, job.work.count, run_part, &job);
    array_report(op, atomic_load(&job.has_bad_column));
}
