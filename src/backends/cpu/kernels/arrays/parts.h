/* parts: cuts an array into ranges for the threads. No result depends on the cut. */
#pragma once

#include "backends/cpu/kernels/lanes.h"

enum {
    MAX_PARTS = 256
};

struct parts {
    size_t n, length, count;
};

/* At most `per_thread` parts for each thread, none much shorter than `shortest`, and at least one.
 * A NULL pool is the calling thread alone. */
static inline struct parts parts_of(const struct pool *pool, size_t n, size_t shortest,
                                    size_t per_thread) {
    size_t n_threads = pool_size(pool);
    size_t most = n_threads == 1 ? 1 : min_size(MAX_PARTS, n_threads * per_thread);
    size_t length = max_size(1, div_up(n, max_size(1, min_size(most, n / max_size(1, shortest)))));
    if (shortest >= CACHE_LINE)
        length = round_up(length, CACHE_LINE);
    return (struct parts){n, length, max_size(1, div_up(n, length))};
}

static inline size_t part_first(const struct parts *parts, size_t part) {
    return min_size(parts->n, part * parts->length);
}

static inline size_t part_end(const struct parts *parts, size_t part) {
    return part_first(parts, part + 1);
}

/* For a job that needs no more than this. */
struct parts_job {
    const struct op *op;
    struct parts parts;
};
