#include "opapi/task.h"

#include "base/fpenv.h"

#include <stdlib.h>

enum {
    /* Below this, waking other threads costs more than they save. */
    SHARE_COST = 3 << 12,
    SHARES_PER_THREAD = 4
};

/* Broadcast views can ask for any amount, and the system might promise it. */
#define MAX_BLOCK_BYTES ((size_t)1 << 35)

struct task_block {
    struct task_block *next;
};

void *task_array(struct task *task, size_t n_items, size_t item_bytes) {
    if (task->status)
        return NULL;
    size_t n_bytes;
    struct task_block *block = NULL;
    if (checked_mul(n_items, item_bytes, &n_bytes) && n_bytes <= MAX_BLOCK_BYTES)
        block = malloc(n_bytes + CACHE_LINE);
    if (!block) {
        task->status = npu_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "out-of-memory", task->call,
                                 "the host has no memory for %zu temporary items of %zu bytes",
                                 n_items, item_bytes);
        return NULL;
    }
    block->next = task->blocks;
    task->blocks = block;
    return (char *)block + CACHE_LINE - (uintptr_t)block % CACHE_LINE;
}

aclError task_end(struct task *task) {
    while (task->blocks) {
        struct task_block *block = task->blocks;
        task->blocks = block->next;
        free(block);
    }
    return task->status;
}

struct spread {
    task_range_fn *fn;
    const void *context;
    size_t n_items, items_per_share, scratch_bytes;
    char *scratch;
};

static void run_share(void *context, size_t share, size_t thread) {
    const struct spread *spread = context;
    size_t first = share * spread->items_per_share;
    fpenv callers = fpenv_enter();
    spread->fn(spread->context, (int64_t)first,
               (int64_t)min_size(first + spread->items_per_share, spread->n_items),
               spread->scratch ? spread->scratch + thread * spread->scratch_bytes : NULL);
    fpenv_leave(callers);
}

void task_spread(struct task *task, int64_t n_items, int64_t item_cost, size_t scratch_bytes,
                 task_range_fn *fn, const void *context) {
    if (n_items <= 0 || task->status)
        return;
    size_t worthwhile_items = item_cost ? div_up(SHARE_COST, (size_t)item_cost) : SIZE_MAX;
    size_t n_shares = (size_t)n_items / worthwhile_items;
    struct pool *pool = n_shares > 1 ? npu_pool() : NULL;
    size_t n_threads = pool ? pool_size(pool) : 1;

    struct spread spread = {fn, context, (size_t)n_items};
    spread.scratch_bytes = round_up(scratch_bytes, CACHE_LINE);
    spread.scratch = scratch_bytes ? task_array(task, n_threads, spread.scratch_bytes) : NULL;
    if (task->status)
        return;
    if (n_threads == 1) {
        fn(context, 0, n_items, spread.scratch);
        return;
    }
    spread.items_per_share =
        div_up(spread.n_items, min_size(n_shares, n_threads * SHARES_PER_THREAD));
    pool_run(pool, div_up(spread.n_items, spread.items_per_share), run_share, &spread);
}
