/* allocator: device memory from a cache, since asking the device is slow and may stall its streams.
 *
 * A block belongs to the stream that it was allocated for. It may be released while that stream
 * still uses it, because it is handed out again only for the same stream, whose work runs in order.
 * Use on any other stream must be declared, and delays the reuse until that stream has caught up.
 * Any thread may call the allocator. Destroy it before its streams, with every block released. */
#pragma once

#include "runtime/device.h"

enum {
    ALLOCATOR_ALIGNMENT = 512
};

struct allocator;
struct block;

struct allocator_stats {
    size_t used_bytes, peak_used_bytes;
    size_t reserved_bytes; /* held from the device, used or not */
    size_t n_device_allocations;
};

isotile_status allocator_create(struct device *device, struct allocator **allocator,
                                isotile_error *err);
void allocator_destroy(struct allocator *allocator);

/* The content of a new block is arbitrary. */
isotile_status allocator_acquire(struct allocator *allocator, struct stream *stream, size_t n_bytes,
                                 struct block **block, isotile_error *err);
void *block_data(const struct block *block);

/* Declares that the work queued so far on another stream uses the block. */
isotile_status block_record_use(struct block *block, struct stream *stream, isotile_error *err);

/* Accepts NULL. */
void block_release(struct block *block);

/* Gives back to the device every segment that has no block in use. */
void allocator_trim(struct allocator *allocator);

/* While it holds, it gives nothing back and waits for nothing, as a captured graph needs. */
void allocator_hold(struct allocator *allocator, bool is_holding);

struct allocator_stats allocator_stats(struct allocator *allocator);
