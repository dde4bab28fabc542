/* pool: runs the items of a job on several threads, the caller among them.
 *
 * Each thread starts on its own contiguous share of the items, which keeps its reads sequential,
 * and then takes items from the ends of the others' shares. A job ends when its items are done, so
 * it never waits for a thread that is asleep or has not been scheduled. Idle workers spin briefly
 * and then sleep. Jobs from several callers take turns; a job must not start another.
 * A NULL pool is the caller alone. */
#pragma once

#include "base/error.h"
#include "base/forecast.h"

enum {
    POOL_MAX_THREADS = 1024
};

struct pool;

/* `thread` is below pool_size, and no two items run with the same one at once. */
typedef void pool_fn(void *context, size_t item, size_t thread);

isotile_status pool_create(size_t n_threads, struct pool **pool, isotile_error *err);
void pool_destroy(struct pool *pool);

size_t pool_size(const struct pool *pool);

/* Calls `fn` once for each item below `n_items`, which is less than 2^32. */
void pool_run(struct pool *pool, size_t n_items, pool_fn *fn, void *context);

/* The same for a job that waits on memory. While threads wait for the next such job, they fetch
 * what it is likely to read, so memory stays busy through the serial work between the two. */
void pool_run_reading(struct pool *pool, const struct reads *reads, pool_fn *fn, void *context);
