#include "runtime/allocator.h"

#include "base/buf.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    SEGMENT_STEP = 2 << 20
};

/* A segment is one allocation from the device. Its blocks are neighbours in one list of all blocks,
 * in address order, and no two idle blocks of a segment touch. */
struct block {
    struct allocator *allocator;
    struct block *next;
    struct stream *stream;
    char *data;
    size_t n_bytes;
    bool starts_segment;
    enum {
        BLOCK_IDLE,
        BLOCK_USED,
        BLOCK_DRAINING
    } state;
    struct event **uses; /* on other streams */
    size_t n_uses, uses_capacity;
};

struct allocator {
    struct device *device;
    pthread_mutex_t lock;
    struct block *blocks;
    struct allocator_stats stats;
};

isotile_status allocator_create(struct device *device, struct allocator **out, isotile_error *err) {
    struct allocator *allocator = *out = calloc(1, sizeof *allocator);
    if (!allocator)
        return error_no_memory(err);
    allocator->device = device;
    pthread_mutex_init(&allocator->lock, NULL);
    return ISOTILE_OK;
}

static void block_free(struct block *block) {
    free(block->uses);
    free(block);
}

static void drain(struct block *block, bool may_wait) {
    const struct device_calls *calls = block->allocator->device->calls;
    for (; block->n_uses > 0; block->n_uses--) {
        struct event *use = block->uses[block->n_uses - 1];
        if (may_wait)
            calls->event_synchronize(use, NULL);
        else if (!calls->event_is_done(use))
            return;
        calls->event_destroy(use);
    }
    block->state = BLOCK_IDLE;
}

/* Makes drained blocks idle and joins idle neighbours. */
static void collect(struct allocator *allocator, bool may_wait) {
    for (struct block *block = allocator->blocks, *before = NULL; block; block = before->next) {
        if (block->state == BLOCK_DRAINING)
            drain(block, may_wait);
        if (before && before->state == BLOCK_IDLE && block->state == BLOCK_IDLE &&
            !block->starts_segment) {
            before->n_bytes += block->n_bytes;
            before->next = block->next;
            block_free(block);
        } else {
            before = block;
        }
    }
}

static void trim(struct allocator *allocator) {
    struct device *device = allocator->device;
    collect(allocator, true);
    for (struct block **link = &allocator->blocks, *block; (block = *link);) {
        bool is_whole = block->starts_segment && (!block->next || block->next->starts_segment);
        if (block->state != BLOCK_IDLE || !is_whole) {
            link = &block->next;
            continue;
        }
        stream_synchronize(block->stream, NULL);
        device->calls->memory_destroy(device, block->data, block->n_bytes);
        allocator->stats.reserved_bytes -= block->n_bytes;
        *link = block->next;
        block_free(block);
    }
}

void allocator_trim(struct allocator *allocator) {
    pthread_mutex_lock(&allocator->lock);
    trim(allocator);
    pthread_mutex_unlock(&allocator->lock);
}

void allocator_destroy(struct allocator *allocator) {
    if (!allocator)
        return;
    trim(allocator);
    assert(!allocator->blocks);
    pthread_mutex_destroy(&allocator->lock);
    free(allocator);
}

static struct block *best_fit(struct allocator *allocator, struct stream *stream, size_t n_bytes) {
    struct block *best = NULL;
    for (struct block *block = allocator->blocks; block; block = block->next)
        if (block->state == BLOCK_IDLE && block->stream == stream && block->n_bytes >= n_bytes &&
            (!best || block->n_bytes < best->n_bytes))
            best = block;
    return best;
}

static struct block *add_segment(struct allocator *allocator, struct stream *stream,
                                 size_t n_bytes) {
    struct device *device = allocator->device;
    struct block *block = malloc(sizeof *block);
    if (!block)
        return NULL;
    n_bytes = round_up(n_bytes, SEGMENT_STEP);
    char *data = device->calls->memory_create(device, n_bytes);
    if (!data) {
        trim(allocator);
        data = device->calls->memory_create(device, n_bytes);
    }
    if (!data) {
        free(block);
        return NULL;
    }
    *block = (struct block){allocator, allocator->blocks, stream, data, n_bytes, true};
    allocator->blocks = block;
    allocator->stats.reserved_bytes += n_bytes;
    allocator->stats.n_device_allocations++;
    return block;
}

/* Without memory for the bookkeeping, the block just stays larger than was asked. */
static void split(struct block *block, size_t n_bytes) {
    struct block *rest = block->n_bytes > n_bytes ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    *rest = (struct block){block->allocator, block->next, block->stream, block->data + n_bytes,
                           block->n_bytes - n_bytes};
    block->next = rest;
    block->n_bytes = n_bytes;
}

isotile_status allocator_acquire(struct allocator *allocator, struct stream *stream,
                                 size_t n_wanted, struct block **out, isotile_error *err) {
    size_t n_bytes = round_up(max_size(1, min_size(n_wanted, SIZE_MAX / 2)), ALLOCATOR_ALIGNMENT);
    pthread_mutex_lock(&allocator->lock);
    collect(allocator, false);
    struct block *block = best_fit(allocator, stream, n_bytes);
    if (!block)
        block = add_segment(allocator, stream, n_bytes);
    if (block) {
        split(block, n_bytes);
        block->state = BLOCK_USED;
        struct allocator_stats *stats = &allocator->stats;
        stats->used_bytes += block->n_bytes;
        stats->peak_used_bytes = max_size(stats->peak_used_bytes, stats->used_bytes);
    }
    pthread_mutex_unlock(&allocator->lock);
    *out = block;
    if (!block)
        return error_set(
            err, ISOTILE_ERR_MEMORY,
            "out of memory: cannot allocate %s; lower --context or --prefill-chunk, or "
            "use smaller weights",
            human_size(n_wanted).text);
    return ISOTILE_OK;
}

void *block_data(const struct block *block) {
    return block->data;
}

isotile_status block_record_use(struct block *block, struct stream *stream, isotile_error *err) {
    struct device *device = block->allocator->device;
    if (!ARRAY_RESERVE(block->uses, block->uses_capacity, block->n_uses + 1))
        return error_no_memory(err);
    TRY(device->calls->event_create(device, &block->uses[block->n_uses], err));
    return device->calls->event_record(block->uses[block->n_uses++], stream, err);
}

void block_release(struct block *block) {
    if (!block)
        return;
    struct allocator *allocator = block->allocator;
    pthread_mutex_lock(&allocator->lock);
    block->state = BLOCK_DRAINING;
    allocator->stats.used_bytes -= block->n_bytes;
    pthread_mutex_unlock(&allocator->lock);
}

struct allocator_stats allocator_stats(struct allocator *allocator) {
    pthread_mutex_lock(&allocator->lock);
    struct allocator_stats stats = allocator->stats;
    pthread_mutex_unlock(&allocator->lock);
    return stats;
}
