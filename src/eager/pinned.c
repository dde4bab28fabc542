#include "eager/pinned.h"

#include "base/buf.h"
#include "eager/state.h"

static struct {
    pthread_mutex_t lock;
    struct segment {
        void *data;
        size_t n_bytes;
    } * list;
    size_t n, capacity;
} segments = {PTHREAD_MUTEX_INITIALIZER};

static void *segment_create(UNUSED struct device *device, size_t n_bytes) {
    void *memory = NULL;
    pthread_mutex_lock(&segments.lock);
    if (ARRAY_RESERVE(segments.list, segments.capacity, segments.n + 1) &&
        ACL_CALL(NULL, aclrtMallocHost, &memory, n_bytes) == ISOTILE_OK)
        segments.list[segments.n++] = (struct segment){memory, n_bytes};
    pthread_mutex_unlock(&segments.lock);
    return memory;
}

/* The caller holds the lock. */
static struct segment *find(const void *address) {
    for (size_t i = 0; i < segments.n; i++)
        if ((uintptr_t)address - (uintptr_t)segments.list[i].data < segments.list[i].n_bytes)
            return &segments.list[i];
    return NULL;
}

static void segment_destroy(UNUSED struct device *device, void *memory, UNUSED size_t n_bytes) {
    pthread_mutex_lock(&segments.lock);
    struct segment *segment = find(memory);
    if (segment)
        *segment = segments.list[--segments.n];
    pthread_mutex_unlock(&segments.lock);
    eager_runtime.cann.aclrtFreeHost(memory);
}

bool eager_is_pinned(const void *address) {
    pthread_mutex_lock(&segments.lock);
    bool is_pinned = find(address);
    pthread_mutex_unlock(&segments.lock);
    return is_pinned;
}

static isotile_status wait_for_host(UNUSED struct stream *stream, UNUSED isotile_error *err) {
    return ISOTILE_OK;
}

/* To the allocator the host is a device with one stream, and every real stream another user. */
static struct device_calls calls = {.memory_create = segment_create,
                                    .memory_destroy = segment_destroy,
                                    .stream_synchronize = wait_for_host};
static struct device host = {&calls};
static struct stream host_stream = {&host};
static struct allocator *_Atomic cache;

static void create_cache(void) {
    struct allocator *allocator;
    events_add_calls(&calls);
    if (allocator_create(&host, &allocator, NULL) == ISOTILE_OK)
        cache = allocator;
}

isotile_status pinned_acquire(size_t n_bytes, struct block **block, isotile_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_cache);
    if (cache && allocator_acquire(cache, &host_stream, n_bytes, block, NULL) == ISOTILE_OK)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_MEMORY, "out of memory: cannot pin %s on the host",
                     human_size(n_bytes).text);
}

void pinned_trim(void) {
    for (int i = 0; cache && i < eager_runtime.n_devices; i++)
        if (device_if_open(i) && device_enter(device_if_open(i), NULL) == ISOTILE_OK) {
            allocator_trim(cache);
            return;
        }
}

void pinned_free_all(void) {
    pthread_mutex_lock(&segments.lock);
    for (; segments.n > 0; segments.n--)
        eager_runtime.cann.aclrtFreeHost(segments.list[segments.n - 1].data);
    pthread_mutex_unlock(&segments.lock);
}
