/* Allocations, on a device and pinned on the host. */
#include "base/buf.h"
#include "eager/compile/trace.h"
#include "eager/pinned.h"
#include "eager/state.h"

#include <stdlib.h>

enum {
    /* Under EAGER_CHECKED, so much is released to other streams before their events are queried. */
    UNQUERIED_BYTES = 256 << 20,
    LEAST_UNQUERIED_BYTES = 1 << 20 /* that a release counts for, to keep their number small */
};

struct eager_memory {
    void *data;
    struct block *block;         /* NULL if it is traced */
    struct eager_stream *stream; /* NULL if it is pinned */
    struct pool_of_graphs *pool;
    size_t n_bytes;
    struct eager_stream **users; /* other streams */
    size_t n_users, users_capacity;
    struct eager_memory *next_deferred;
};

static pthread_mutex_t users_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic size_t unqueried_bytes[2]; /* by whether they are pinned */

/* ---- Segments, for the allocator ---- */

static void *segment_create(struct device *base, size_t n_bytes) {
    struct eager_device *device = (struct eager_device *)base;
    size_t reserved = (size_t)eager_count(device->index, EAGER_RESERVED_BYTES).current, free_bytes;
    void *memory = NULL;
    if (eager_memory_info(device->index, &free_bytes, &(size_t){0}, NULL) || n_bytes > free_bytes ||
        reserved + n_bytes > device->limit_bytes ||
        ACL_CALL(NULL, aclrtMalloc, &memory, n_bytes, ACL_MEM_MALLOC_HUGE_FIRST))
        return NULL;
    device_count(device, EAGER_RESERVED_BYTES, (int64_t)n_bytes);
    device_count(device, EAGER_SEGMENTS, 1);
    return memory;
}

static void segment_destroy(struct device *base, void *memory, size_t n_bytes) {
    struct eager_device *device = (struct eager_device *)base;
    device_enter(device, NULL);
    eager_runtime.cann.aclrtFree(memory);
    device_count(device, EAGER_RESERVED_BYTES, -(int64_t)n_bytes);
    device_count(device, EAGER_SEGMENTS, -1);
}

/* The allocator has no use for an error, so that waits for the client. */
static isotile_status settle(struct stream *base, UNUSED isotile_error *err) {
    struct eager_stream *stream = (struct eager_stream *)base;
    isotile_error fault;
    if (eager_stream_synchronize(stream, &fault) != ISOTILE_OK)
        tasks_keep_fault(stream->device, &fault);
    return ISOTILE_OK;
}

static struct device_calls calls = {.memory_create = segment_create,
                                    .memory_destroy = segment_destroy,
                                    .stream_synchronize = settle};

const struct device_calls *memory_calls(void) {
    if (!calls.event_create)
        events_add_calls(&calls);
    return &calls;
}

/* ---- Giving memory back ---- */

static struct pool_of_graphs *take_unused_pool(struct eager_device *device) {
    pthread_mutex_lock(&device->lock);
    struct pool_of_graphs **link = &device->pools;
    while (*link && (*link)->n_users > 0)
        link = &(*link)->next;
    struct pool_of_graphs *pool = *link;
    if (pool)
        *link = pool->next;
    pthread_mutex_unlock(&device->lock);
    return pool;
}

static void empty_cache(struct eager_device *device) {
    pthread_mutex_lock(&device->lock);
    bool is_capturing = device->capture, has_retired = device->retired;
    pthread_mutex_unlock(&device->lock);
    if (is_capturing || eager_is_tracing())
        return;
    isotile_error fault;
    if (has_retired && eager_device_synchronize(device->index, &fault) != ISOTILE_OK)
        tasks_keep_fault(device, &fault);
    for (struct pool_of_graphs *pool; (pool = take_unused_pool(device)); free(pool))
        allocator_destroy(pool->allocator);
    allocator_trim(device->allocator);
}

void eager_empty_cache(void) {
    for (int i = 0; i < eager_runtime.n_devices; i++)
        if (device_if_open(i))
            empty_cache(device_if_open(i));
    if (!eager_is_forked())
        pinned_trim();
}

/* ---- Allocations ---- */

isotile_status eager_memory_info(int index, size_t *free_bytes, size_t *total_bytes,
                                 isotile_error *err) {
    struct eager_device *device;
    TRY(device_get(index, &device, err));
    TRY(device_enter(device, err));
    return ACL_CALL(err, aclrtGetMemInfo, ACL_HBM_MEM, free_bytes, total_bytes);
}

isotile_status eager_limit_memory(int index, size_t n_bytes, isotile_error *err) {
    struct eager_device *device;
    TRY(device_get(index, &device, err));
    device->limit_bytes = n_bytes;
    return ISOTILE_OK;
}

static isotile_status fail_for_memory(struct eager_device *device, size_t n_bytes,
                                      isotile_error *err) {
    size_t free_bytes = 0, total_bytes = 0, limit = device->limit_bytes;
    eager_memory_info(device->index, &free_bytes, &total_bytes, NULL);
    device_count(device, EAGER_FAILED_ALLOCATIONS, 1);
    return error_set(
        err, ISOTILE_ERR_MEMORY,
        "NPU out of memory. Tried to allocate %s. NPU %d has a total capacity of %s, of which %s "
        "is free and this process may take %s. Tensors hold %s of the %s that are reserved",
        human_size(n_bytes).text, device->index, human_size(total_bytes).text,
        human_size(free_bytes).text, human_size(min_size(limit, total_bytes)).text,
        human_size((uint64_t)eager_count(device->index, EAGER_ALLOCATED_BYTES).current).text,
        human_size((uint64_t)eager_count(device->index, EAGER_RESERVED_BYTES).current).text);
}

static isotile_status acquire(struct eager_memory *memory, size_t n_bytes, isotile_error *err) {
    struct eager_device *device = memory->stream->device;
    const struct eager_graph *capture = memory->stream->capture;
    struct allocator *allocator = capture ? capture->pool->allocator : device->allocator;
    if (allocator_acquire(allocator, &memory->stream->base, n_bytes, &memory->block, NULL)) {
        empty_cache(device);
        if (allocator_acquire(allocator, &memory->stream->base, n_bytes, &memory->block, NULL))
            return fail_for_memory(device, n_bytes, err);
    }
    if (capture)
        (memory->pool = capture->pool)->n_users++;
    memory->n_bytes = round_up(n_bytes, ALLOCATOR_ALIGNMENT);
    device_count(device, EAGER_ALLOCATED_BYTES, (int64_t)memory->n_bytes);
    device_count(device, EAGER_ALLOCATIONS, 1);
    return ISOTILE_OK;
}

/* Without a stream, the memory is pinned. */
static isotile_status allocate(struct eager_stream *stream, size_t n_bytes,
                               struct eager_memory **out, isotile_error *err) {
    struct eager_memory *memory = calloc(1, sizeof *memory);
    if (!memory)
        return error_no_memory(err);
    *memory = (struct eager_memory){.stream = stream, .n_bytes = n_bytes};
    bool may_query = unqueried_bytes[!stream] > UNQUERIED_BYTES;
    if (may_query)
        unqueried_bytes[!stream] = 0;
    events_allow_queries(may_query);
    isotile_status status = !stream ? pinned_acquire(n_bytes, &memory->block, err)
                            : eager_is_tracing()
                                ? trace_allocate(stream, n_bytes, &memory->data, err)
                                : acquire(memory, n_bytes, err);
    events_allow_queries(false);
    if (memory->block)
        memory->data = block_data(memory->block);
    if (status == ISOTILE_OK)
        *out = memory;
    else
        free(memory);
    return status;
}

isotile_status eager_allocate(struct eager_stream *stream, size_t n_bytes,
                              struct eager_memory **memory, isotile_error *err) {
    return allocate(stream, n_bytes, memory, err);
}

isotile_status eager_allocate_pinned(int index, size_t n_bytes, struct eager_memory **memory,
                                     isotile_error *err) {
    struct eager_device *device;
    TRY(device_get(index, &device, err));
    TRY(device_enter(device, err));
    return allocate(NULL, n_bytes, memory, err);
}

void *eager_memory_data(const struct eager_memory *memory) {
    return memory->data;
}

isotile_status eager_record_stream(struct eager_memory *memory, struct eager_stream *stream,
                                   isotile_error *err) {
    TRY(stream_check_live("record_stream", err));
    pthread_mutex_lock(&users_lock);
    bool is_known = stream == memory->stream;
    for (size_t i = 0; i < memory->n_users; i++)
        is_known = is_known || memory->users[i] == stream;
    if (!is_known && ARRAY_RESERVE(memory->users, memory->users_capacity, memory->n_users + 1)) {
        memory->users[memory->n_users++] = stream;
        is_known = true;
    }
    pthread_mutex_unlock(&users_lock);
    return is_known ? ISOTILE_OK : error_no_memory(err);
}

/* An event that is recorded in a capture would never be done. */
static bool defer(struct eager_memory *memory, struct eager_stream *user) {
    pthread_mutex_lock(&user->device->lock);
    struct eager_graph *capture = user->capture;
    if (capture) {
        memory->next_deferred = capture->deferred;
        capture->deferred = memory;
    }
    pthread_mutex_unlock(&user->device->lock);
    return capture;
}

void eager_release(struct eager_memory *memory) {
    if (!memory || eager_is_forked())
        return;
    for (size_t i = 0; i < memory->n_users; i++)
        if (defer(memory, memory->users[i]))
            return;
    for (size_t i = 0; i < memory->n_users && memory->block; i++)
        if (block_record_use(memory->block, &memory->users[i]->base, NULL) != ISOTILE_OK)
            settle(&memory->users[i]->base, NULL);
    if (memory->n_users)
        unqueried_bytes[!memory->stream] += max_size(memory->n_bytes, LEAST_UNQUERIED_BYTES);
    if (memory->block && memory->stream) {
        device_count(memory->stream->device, EAGER_ALLOCATED_BYTES, -(int64_t)memory->n_bytes);
        device_count(memory->stream->device, EAGER_ALLOCATIONS, -1);
    }
    block_release(memory->block);
    if (memory->pool)
        memory->pool->n_users--;
    free(memory->users);
    free(memory);
}

void memory_release_deferred(struct eager_memory *list) {
    while (list) {
        struct eager_memory *memory = list;
        list = memory->next_deferred;
        eager_release(memory);
    }
}
