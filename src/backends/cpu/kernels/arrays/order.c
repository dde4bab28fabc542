/* Sort and top-k. For top-k, a sample of the row suggests a bar that a little more than k elements
 * reach. One vector pass collects those, and only they are sorted. A bar that turns out too high
 * costs a second pass, so the sample decides the speed and never the result. */
#include "backends/cpu/kernels/arrays/radix.h"

enum {
    SHORTEST_PART = 32 << 10,
    SHORT_LIST = 16 /* up to this k, a list that is kept sorted is cheaper than a sample */
};

/* Keys that ascend in the wanted order. */
ALWAYS_INLINE int32_t wanted_key(const struct ordering *ordering, uint64_t record) {
    return radix_record_key(ordering->type, record, radix_rank_flip(ordering->type, false));
}

ALWAYS_INLINE vec_i32 load_wanted_keys(enum dtype type, const struct ordering *ordering, size_t at,
                                       size_t end) {
    return vec_xor(lanes_load_keys(type, ordering->x, at, end - at),
                   vec_i32_splat(-(int32_t)ordering->descends));
}

/* Gives up if too many elements enter the list, as in a row that rises throughout. */
ALWAYS_INLINE void keep_list(enum dtype type, struct ordering ordering, uint64_t *list,
                             bool *is_done) {
    uint32_t flip = radix_rank_flip(type, ordering.descends);
    size_t k = ordering.k, n_entries_left = 16 * k + 64;
    for (size_t i = 0; i < k; i++)
        list[i] = radix_record(type, ordering.x, i, flip);
    radix_sort_records(type, list, NULL, k, NULL, NULL);
    for (size_t at = k; at < ordering.n; at += VEC_LANES) {
        unsigned lanes = lanes_less(load_wanted_keys(type, &ordering, at, ordering.n),
                                    vec_i32_splat(wanted_key(&ordering, list[k - 1])));
        for (lanes &= lanes_below(ordering.n - at); lanes; lanes &= lanes - 1) {
            if (n_entries_left-- == 0)
                return;
            /* The record sinks to its place, and the worst one falls out. */
            uint64_t record =
                radix_record(type, ordering.x, at + (size_t)__builtin_ctz(lanes), flip);
            for (size_t i = 0; i < k; i++) {
                uint64_t held = list[i];
                list[i] = held < record ? held : record;
                record = held < record ? record : held;
            }
        }
    }
    *is_done = true;
}

struct collection {
    const struct ordering *ordering;
    struct parts parts;
    int32_t bar;
    uint64_t *records; /* each part fills its own range from the front */
    size_t n_found[MAX_PARTS];
};

/* Of the elements that only equal the bar, a part's first k are enough. */
ALWAYS_INLINE void collect(enum dtype type, struct collection *job, size_t part) {
    const struct ordering ordering = *job->ordering;
    uint32_t flip = radix_rank_flip(type, ordering.descends);
    size_t first = part_first(&job->parts, part), end = part_end(&job->parts, part);
    size_t n_found = 0, n_ties = 0;
    uint64_t *found = job->records + first;
    vec_i32 bar = vec_i32_splat(job->bar);
    for (size_t at = first; at < end; at += VEC_LANES) {
        vec_i32 keys = load_wanted_keys(type, &ordering, at, end);
        unsigned lanes = ~lanes_less(bar, keys) & lanes_below(end - at);
        if (!lanes)
            continue;
        unsigned ties = lanes & ~lanes_less(keys, bar);
        lanes &= n_ties < ordering.k ? lanes : ~ties;
        n_ties += (size_t)__builtin_popcount(ties);
        for (; lanes; lanes &= lanes - 1)
            found[n_found++] =
                radix_record(type, ordering.x, at + (size_t)__builtin_ctz(lanes), flip);
    }
    job->n_found[part] = n_found;
}

static void collect_part(void *context, size_t part, size_t thread UNUSED) {
    struct collection *job = context;
    FOR_KEY_TYPE(job->ordering->type, collect, job, part)
}

/* Returns how many records it has put at the front of `records`, by position. */
static size_t collect_all(const struct ordering *ordering, int32_t bar, uint64_t *records,
                          struct pool *pool) {
    struct collection job;
    job.ordering = ordering;
    job.parts = parts_of(pool, ordering->n, SHORTEST_PART, 2);
    job.bar = bar;
    job.records = records;
    pool_run(pool, job.parts.count, collect_part, &job);
    size_t n_found = job.n_found[0];
    for (size_t part = 1; part < job.parts.count; n_found += job.n_found[part++])
        memmove(records + n_found, records + part_first(&job.parts, part),
                job.n_found[part] * sizeof *records);
    return n_found;
}

/* The sample's size balances its own sort against that of the surplus that it lets through. */
static int32_t suggest_bar(const struct ordering *ordering, uint64_t *records) {
    size_t n = ordering->n,
           n_samples = min_size(n, (size_t)(2 * sqrt((double)n)) + ordering->k / 16);
    size_t stride = n / n_samples;
    double expected = (double)ordering->k / (double)stride;
    size_t rank = (size_t)(expected + 3 * sqrt(expected)) + 3;
    if (rank >= n_samples)
        return INT32_MAX;
    uint32_t flip = radix_rank_flip(ordering->type, ordering->descends);
    for (size_t i = 0; i < n_samples; i++) { /* at uneven places, in case the row has a period */
        size_t offset = (uint64_t)((uint32_t)i * 0x9e3779b9u) * stride >> 32;
        records[i] = radix_record(ordering->type, ordering->x, i * stride + offset, flip);
    }
    return wanted_key(ordering, radix_sort_records(ordering->type, records, records + n, n_samples,
                                                   NULL, NULL)[rank]);
}

static void order(const struct ordering *ordering, uint64_t *records, struct pool *pool,
                  void *counters) {
    size_t n = ordering->n, k = ordering->k;
    bool is_done = k == 0;
    if (k == n && !is_done) {
        radix_sort_row(ordering, records, pool, counters);
        return;
    }
    if (!is_done && k <= SHORT_LIST && (n < 8 * SHORTEST_PART || pool_size(pool) == 1))
        FOR_KEY_TYPE(ordering->type, keep_list, *ordering, records, &is_done)
    if (!is_done) {
        size_t n_found = collect_all(ordering, suggest_bar(ordering, records), records, pool);
        if (n_found < k)
            n_found = collect_all(ordering, INT32_MAX, records, pool);
        records = radix_sort_records(ordering->type, records, records + n, n_found, pool, counters);
    }
    radix_emit(ordering, records);
}

void kernel_order_row(const struct ordering *ordering, void *scratch) {
    order(ordering, scratch, NULL, NULL);
}

/* Whether each row gets all threads, and not one. */
static bool shares_rows(const struct op *op, size_t n_threads) {
    const struct tensor *x = &op->in[ARRAY_X];
    return x->shape[0] == 1 ||
           (x->shape[0] < 4 * n_threads && array_length(x) >= 2 * SHORTEST_PART);
}

size_t kernel_order_workspace(const struct op *op, size_t n_threads) {
    size_t row_bytes = ordering_scratch_bytes(array_length(&op->in[ARRAY_X]));
    return shares_rows(op, n_threads) ? row_bytes + radix_counter_bytes(n_threads)
                                      : row_bytes * n_threads;
}

struct rows_job {
    const struct op *op;
    struct parts rows;
    char *workspace;
    size_t row_bytes;
};

static void order_rows(void *context, size_t part, size_t thread) {
    const struct rows_job *job = context;
    for (size_t row = part_first(&job->rows, part); row < part_end(&job->rows, part); row++) {
        struct ordering ordering = ordering_of_row(job->op, row);
        kernel_order_row(&ordering, job->workspace + thread * job->row_bytes);
    }
}

void kernel_order(const struct op *op, struct pool *pool, void *workspace) {
    size_t n_rows = op->in[ARRAY_X].shape[0], n = array_length(&op->in[ARRAY_X]);
    size_t row_bytes = ordering_scratch_bytes(n);
    if (!shares_rows(op, pool_size(pool))) {
        struct rows_job job = {op, parts_of(pool, n_rows, div_up(8 << 10, max_size(1, n)), 8),
                               workspace, row_bytes};
        pool_run(pool, job.rows.count, order_rows, &job);
        return;
    }
    for (size_t row = 0; row < n_rows; row++) {
        struct ordering ordering = ordering_of_row(op, row);
        order(&ordering, workspace, pool, (char *)workspace + row_bytes);
    }
}
