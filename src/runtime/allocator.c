#include "runtime/allocator.h"

#include "base/buf.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    SEGMENT_STEP = 2 << 20,
    SMALL_BYTES = 1 << 20 /* such blocks have their own segments, so that none pins a large one */
};

/* A segment is one allocation from the device. No two of its idle blocks touch. */
struct block {
    struct allocator *allocator;
    struct stream *stream;
    bool is_small;
    size_t n_bytes;
    char *data;
    struct block *before, *after; /* in its segment */
    bool is_idle;
    struct event **uses; /* on other streams */
    size_t n_uses, uses_capacity;
    struct block *next_draining;
};

struct allocator {
    struct device *device;
    pthread_mutex_t lock;
    struct block **idle; /* in the order of comes_before, with room for every block */
    size_t n_idle, n_blocks, idle_capacity;
    struct block *draining; /* released, but perhaps still in use on other streams */
    bool is_holding;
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

/* ---- Idle blocks ---- */

static bool comes_before(const struct block *a, const struct block *b) {
    if (a->stream != b->stream)
        return (uintptr_t)a->stream < (uintptr_t)b->stream;
    if (a->is_small != b->is_small)
        return a->is_small;
    return a->n_bytes != b->n_bytes ? a->n_bytes < b->n_bytes
                                    : (uintptr_t)a->data < (uintptr_t)b->data;
}

/* The place of the first idle block that does not come before this one. */
static size_t find_idle(const struct block *block) {
    const struct allocator *allocator = block->allocator;
    size_t low = 0, high = allocator->n_idle;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (comes_before(allocator->idle[middle], block))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void take_idle(struct block *block) {
    struct allocator *allocator = block->allocator;
    size_t at = find_idle(block);
    memmove(allocator->idle + at, allocator->idle + at + 1,
            (--allocator->n_idle - at) * sizeof *allocator->idle);
    block->is_idle = false;
}

static struct block *block_create(struct block contents) {
    struct allocator *allocator = contents.allocator;
    bool has_room =
        ARRAY_RESERVE(allocator->idle, allocator->idle_capacity, allocator->n_blocks + 1);
    struct block *block = has_room ? malloc(sizeof *block) : NULL;
    if (block) {
        *block = contents;
        allocator->n_blocks++;
    }
    return block;
}

static void block_free(struct block *block) {
    block->allocator->n_blocks--;
    free(block->uses);
    free(block);
}

static void absorb_next(struct block *block) {
    struct block *next = block->after;
    block->n_bytes += next->n_bytes;
    if ((block->after = next->after))
        block->after->before = block;
    block_free(next);
}

static void make_idle(struct block *block) {
    struct allocator *allocator = block->allocator;
    if (block->after && block->after->is_idle) {
        take_idle(block->after);
        absorb_next(block);
    }
    if (block->before && block->before->is_idle) {
        take_idle(block = block->before);
        absorb_next(block);
    }
    size_t at = find_idle(block);
    memmove(allocator->idle + at + 1, allocator->idle + at,
            (allocator->n_idle++ - at) * sizeof *allocator->idle);
    allocator->idle[at] = block;
    block->is_idle = true;
}

static bool drain(struct block *block, bool may_wait) {
    const struct device_calls *calls = block->allocator->device->calls;
    for (; block->n_uses > 0; block->n_uses--) {
        struct event *use = block->uses[block->n_uses - 1];
        if (may_wait)
            calls->event_synchronize(use, NULL);
        else if (!calls->event_is_done(use))
            return false;
        calls->event_destroy(use);
    }
    return true;
}

static void collect(struct allocator *allocator, bool may_wait) {
    for (struct block **link = &allocator->draining, *block; (block = *link);)
        if (drain(block, may_wait)) {
            *link = block->next_draining;
            make_idle(block);
        } else {
            link = &block->next_draining;
        }
}

/* ---- Segments ---- */

static void trim(struct allocator *allocator) {
    struct device *device = allocator->device;
    if (allocator->is_holding)
        return;
    collect(allocator, true);
    size_t n_kept = 0;
    for (size_t i = 0; i < allocator->n_idle; i++) {
        struct block *block = allocator->idle[i];
        if (block->before || block->after) {
            allocator->idle[n_kept++] = block;
            continue;
        }
        stream_synchronize(block->stream, NULL);
        device->calls->memory_destroy(device, block->data, block->n_bytes);
        allocator->stats.reserved_bytes -= block->n_bytes;
        block_free(block);
    }
    allocator->n_idle = n_kept;
}

void allocator_hold(struct allocator *allocator, bool is_holding) {
    pthread_mutex_lock(&allocator->lock);
    allocator->is_holding = is_holding;
    pthread_mutex_unlock(&allocator->lock);
}

void allocator_trim(struct allocator *allocator) {
    pthread_mutex_lock(&allocator->lock);
    trim(allocator);
    pthread_mutex_unlock(&allocator->lock);
}

void allocator_destroy(struct allocator *allocator) {
    if (!allocator)
        return;
    allocator->is_holding = false;
    trim(allocator);
    assert(allocator->n_blocks == 0);
    pthread_mutex_destroy(&allocator->lock);
    free(allocator->idle);
    free(allocator);
}

static struct block *best_fit(const struct block *wanted) {
    size_t at = find_idle(wanted);
    struct block *block = at < wanted->allocator->n_idle ? wanted->allocator->idle[at] : NULL;
    if (!block || block->stream != wanted->stream || block->is_small != wanted->is_small)
        return NULL;
    take_idle(block);
    return block;
}

static struct block *add_segment(const struct block *wanted) {
    struct allocator *allocator = wanted->allocator;
    struct device *device = allocator->device;
    struct block *block = block_create(*wanted);
    if (!block)
        return NULL;
    block->n_bytes = round_up(block->n_bytes, SEGMENT_STEP);
    if (!(block->data = device->calls->memory_create(device, block->n_bytes))) {
        trim(allocator);
        block->data = device->calls->memory_create(device, block->n_bytes);
    }
    if (!block->data) {
        block_free(block);
        return NULL;
    }
    allocator->stats.reserved_bytes += block->n_bytes;
    allocator->stats.n_device_allocations++;
    return block;
}

/* Without memory for the bookkeeping, the block just stays larger than was asked. */
static void split(struct block *block, size_t n_bytes) {
    if (block->n_bytes == n_bytes)
        return;
    struct block *rest = block_create((struct block){block->allocator, block->stream,
                                                     block->is_small, block->n_bytes - n_bytes,
                                                     block->data + n_bytes, block, block->after});
    if (!rest)
        return;
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->n_bytes = n_bytes;
    make_idle(rest);
}

/* ---- Blocks in use ---- */

isotile_status allocator_acquire(struct allocator *allocator, struct stream *stream,
                                 size_t n_wanted, struct block **out, isotile_error *err) {
    size_t n_bytes = round_up(max_size(1, min_size(n_wanted, SIZE_MAX / 2)), ALLOCATOR_ALIGNMENT);
    const struct block wanted = {allocator, stream, n_bytes <= SMALL_BYTES, n_bytes};
    pthread_mutex_lock(&allocator->lock);
    collect(allocator, false);
    struct block *block = best_fit(&wanted);
    if (!block)
        block = add_segment(&wanted);
    if (block) {
        split(block, n_bytes);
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
    allocator->stats.used_bytes -= block->n_bytes;
    if (block->n_uses) {
        block->next_draining = allocator->draining;
        allocator->draining = block;
    } else {
        make_idle(block);
    }
    pthread_mutex_unlock(&allocator->lock);
}

struct allocator_stats allocator_stats(struct allocator *allocator) {
    pthread_mutex_lock(&allocator->lock);
    struct allocator_stats stats = allocator->stats;
    pthread_mutex_unlock(&allocator->lock);
    return stats;
}
