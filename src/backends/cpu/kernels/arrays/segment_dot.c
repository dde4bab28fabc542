/* Segment sums and the sparse product. A row is one chain, so several rows advance side by side to
 * hide its latency. Short rows of uneven length would also cost a mispredicted branch each, and go
 * through a loop that does not stop at their ends. */
#include "backends/cpu/kernels/arrays/parts.h"

#include <stdatomic.h>

enum {
    N_TOGETHER = 4,
    STEPS = 4, /* that each takes in one turn of a loop */
    LONG_ROW = 96,
    RANGE = 500, /* no power of two, so that four ranges use different sets of the cache */
    BATCH = N_TOGETHER * RANGE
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
    uint32_t n_columns;
    atomic_bool *has_bad_column;
};

ALWAYS_INLINE struct wide step(enum dtype type, bool has_vector, struct operands in, size_t k,
                               struct wide sum) {
    struct wide value = lane_load(type, in.values, k);
    if (!has_vector)
        return wide_add(sum, value);
    uint32_t column = in.columns[k];
    if (__builtin_expect(column >= in.n_columns, 0)) {
        atomic_store_explicit(in.has_bad_column, true, memory_order_relaxed);
        return sum;
    }
    return wide_fma(value, wide_load(element_sum_type(type), in.vector, column), sum);
}

ALWAYS_INLINE void prefetch(enum dtype type, bool has_vector, struct operands in, size_t k) {
    __builtin_prefetch(element_at(type, in.values, k));
    if (has_vector)
        __builtin_prefetch(in.columns + k);
}

ALWAYS_INLINE struct wide chain(enum dtype type, bool has_vector, struct operands in, size_t first,
                                size_t end, struct wide sum) {
    for (size_t k = first; k < end; k++)
        sum = step(type, has_vector, in, k, sum);
    return sum;
}

ALWAYS_INLINE void sum_side_by_side(enum dtype type, bool has_vector, const struct op *op,
                                    struct operands in, size_t row, size_t end) {
    const uint32_t *indptr = op->in[SEGMENT_INDPTR].data;
    for (; row + N_TOGETHER <= end; row += N_TOGETHER) {
        struct wide sums[N_TOGETHER] = {0};
        size_t firsts[N_TOGETHER], n = SIZE_MAX;
        UNROLL
        for (size_t r = 0; r < N_TOGETHER; r++) {
            firsts[r] = indptr[row + r];
            n = min_size(n, indptr[row + r + 1] - firsts[r]);
        }
        n -= n % STEPS;
        for (size_t k = 0; k < n; k += STEPS) {
            prefetch(type, has_vector, in, firsts[0] + k * N_TOGETHER + BATCH / 2);
            UNROLL
            for (size_t i = 0; i < STEPS * N_TOGETHER; i++) {
                size_t r = i % N_TOGETHER;
                sums[r] = step(type, has_vector, in, firsts[r] + k + i / N_TOGETHER, sums[r]);
            }
        }
        UNROLL
        for (size_t r = 0; r < N_TOGETHER; r++) {
            segment_finish(
                element_sum_type(type), op, row + r,
                chain(type, has_vector, in, firsts[r] + n, indptr[row + r + 1], sums[r]));
        }
    }
    for (; row < end; row++)
        segment_finish(element_sum_type(type), op, row,
                       chain(type, has_vector, in, indptr[row], indptr[row + 1], (struct wide){0}));
}

/* A segmented scan of BATCH entries, which cover the rows, in four ranges. A range that begins
 * inside a row gets that row wrong, and the range before it then carries on to the row's end. */
ALWAYS_INLINE void sum_by_scan(enum dtype type, bool has_vector, const struct op *op,
                               struct operands in, size_t first_row, size_t end) {
    const uint32_t *indptr = op->in[SEGMENT_INDPTR].data;
    enum dtype sum_type = element_sum_type(type);
    size_t first = indptr[first_row];
    uint32_t goes_on[BATCH + 1];
    float scan[1 + BATCH]; /* of the sum type, after a zero for the empty rows */
    memset(goes_on, 0xff, sizeof goes_on);
    goes_on[BATCH] = 0;
    for (size_t row = first_row; row <= end; row++)
        goes_on[indptr[row] - first] = 0;
    in.values = element_at(type, in.values, first);
    in.columns = has_vector ? in.columns + first : NULL;
    struct wide sums[N_TOGETHER] = {0};
    for (size_t k = 0; k < RANGE; k += STEPS) {
        prefetch(type, has_vector, in, BATCH + k * N_TOGETHER);
        UNROLL
        for (size_t j = 0; j < STEPS * N_TOGETHER; j++) {
            size_t r = j % N_TOGETHER, i = r * RANGE + k + j / N_TOGETHER;
            sums[r] = step(type, has_vector, in, i, lane_and(sums[r], &goes_on[i]));
            wide_store(sum_type, scan, 1 + i, sums[r]);
        }
    }
    scan[0] = 0;
    for (size_t r = 1, i = 0; r < N_TOGETHER; r++) {
        i = max_size(i, r * RANGE);
        for (struct wide sum = wide_load(sum_type, scan, i); goes_on[i]; i++) {
            sum = step(type, has_vector, in, i, sum);
            wide_store(sum_type, scan, 1 + i, sum);
        }
    }
    for (size_t row = first_row; row < end; row++) {
        size_t last = (indptr[row + 1] - first) * (size_t)(indptr[row + 1] != indptr[row]);
        segment_finish(sum_type, op, row, wide_load(sum_type, scan, last));
    }
}

/* Judged by the first few. */
static bool are_uneven(const uint32_t *indptr, size_t row, size_t end) {
    size_t n_changes = 0;
    for (end = min_size(end, row + 16); row + 1 < end; row++)
        n_changes += indptr[row + 2] - indptr[row + 1] != indptr[row + 1] - indptr[row];
    return n_changes > 3;
}

ALWAYS_INLINE void sum_rows(enum dtype type, bool has_vector, struct dot_job *job, size_t row,
                            size_t end) {
    const struct op op = *job->op; /* a copy, which the stores cannot change */
    const uint32_t *indptr = op.in[SEGMENT_INDPTR].data;
    struct operands in = {op.in[ARRAY_X].data, job->vector, op.in[SEGMENT_COLUMNS].data,
                          (uint32_t)array_length(&op.in[SEGMENT_VECTOR]), &job->has_bad_column};
    size_t n = indptr[end] - indptr[row];
    bool fills_batch =
        n > BATCH / 2 && n <= BATCH && indptr[row] + BATCH <= array_length(&op.in[ARRAY_X]);
    if (fills_batch && n < (end - row) * LONG_ROW && are_uneven(indptr, row, end))
        sum_by_scan(type, has_vector, &op, in, row, end);
    else
        sum_side_by_side(type, has_vector, &op, in, row, end);
}

/* The first row that has at least `work` before it, where an entry is 1 and a row is `row_work`. */
static size_t row_after(const uint32_t *indptr, size_t row, size_t end, size_t row_work,
                        size_t work) {
    for (size_t n = end - row; n > 0; n /= 2) {
        size_t middle = row + (n - 1) / 2;
        row += middle * row_work + indptr[middle] < work ? n - n / 2 : 0;
    }
    return row;
}

static void run_part(void *context, size_t part, size_t thread UNUSED) {
    struct dot_job *job = context;
    const struct op *op = job->op;
    const uint32_t *indptr = op->in[SEGMENT_INDPTR].data;
    size_t n_rows = array_length(&op->out[ARRAY_OUT]);
    size_t row = row_after(indptr, 0, n_rows, 1, part_first(&job->work, part));
    size_t end = row_after(indptr, row, n_rows, 1, part_end(&job->work, part));
    while (row < end) {
        size_t beyond = row_after(indptr, row, min_size(end, row + BATCH), 0, indptr[row] + BATCH);
        size_t n_groups = max_size(1, (beyond - 1 - row) / N_TOGETHER);
        size_t stop = min_size(end, row + n_groups * N_TOGETHER);
        if (tensor_exists(&op->in[SEGMENT_VECTOR])) {
            FOR_ANY_TYPE(op->in[ARRAY_X].type, sum_rows, true, job, row, stop)
        } else {
            FOR_ANY_TYPE(op->in[ARRAY_X].type, sum_rows, false, job, row, stop)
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
