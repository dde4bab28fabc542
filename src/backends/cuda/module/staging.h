/* staging: brings the host's operands of a run of operators to the device, in one copy.
 *
 * It rewrites the operators so that they are equal, byte for byte, from one decoding step to the
 * next: lists that grow get room in powers of two, and so does the longest context. */
#pragma once

#include "backends/cuda/module/gpu.h"
#include "base/buf.h"

/* A zeroed struct is ready. */
struct staging {
    struct op *ops; /* those that have rows, with all operands on the device */
    size_t n_ops, ops_capacity;

    struct staged *items;
    size_t n_items, items_capacity;
    struct buf bytes;
    struct block *block;
    size_t block_bytes;
    char *loads, *loads_end; /* the stretch of the host's counters that all ROUTE_LOADS lie in */
};

void staging_free(struct staging *staging);

/* Queues the copy, and fills `ops`. */
isotile_status staging_begin(struct staging *staging, struct gpu_stream *stream,
                             const struct op *ops, size_t n_ops, isotile_error *err);

/* Once the operators are queued: sends what they count back to the host. */
isotile_status staging_end(const struct staging *staging, struct gpu_stream *stream,
                           isotile_error *err);
