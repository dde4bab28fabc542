/* task: one run of a planned job, on its stream's thread. Only that thread may use the task.
 * A captured graph runs the same job again, so a job is never changed. */
#pragma once

#include "opapi/view.h"

struct task {
    const char *call;
    aclError status; /* a job that fails sets it to what npu_error returns */
    struct task_block *blocks;
};

typedef void task_fn(const void *job, struct task *task);

/* Uninitialised memory, aligned to a cache line, that lives until the run ends. If there is none,
 * the task has failed and this returns NULL. */
void *task_array(struct task *task, size_t n_items, size_t item_bytes);

/* Frees that memory, and returns the status. */
aclError task_end(struct task *task);

typedef void task_range_fn(const void *context, int64_t first, int64_t end, void *scratch);

/* Calls `fn` on ranges that cover the items, each with `scratch_bytes` of its own. They run on
 * npu_pool if there is enough to do: `item_cost` is about the number of floats that an item
 * touches. A cost of 0 keeps them on this thread, in order. */
void task_spread(struct task *task, int64_t n_items, int64_t item_cost, size_t scratch_bytes,
                 task_range_fn *fn, const void *context);
