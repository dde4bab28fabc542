#include "stream.h"

#include "handle.h"
#include "settings.h"
#include "timeline.h"

#include <stdio.h>
#include <stdlib.h>

static struct stream *streams[MAX_STREAMS];
static size_t n_streams;
static struct vclock host_clock;

static bool is_vacant(const struct stream *stream) {
    return !stream->handle && !stream->context;
}

/* A thread is named after its device, so only that device takes a stream over. */
static struct stream *vacant_stream(int device) {
    for (size_t i = 0; i < n_streams; i++)
        if (is_vacant(streams[i]) && streams[i]->origin.device == device)
            return streams[i];
    struct stream *stream = n_streams < MAX_STREAMS ? calloc(1, sizeof *stream) : NULL;
    if (!stream)
        return NULL;
    snprintf(stream->name, sizeof stream->name, "npu%d stream %zu", device, n_streams);
    stream->queue = queue_create(stream->name);
    if (!stream->queue) {
        free(stream);
        return NULL;
    }
    lock_note_thread();
    stream->index = n_streams;
    stream->origin.device = device;
    return streams[n_streams++] = stream;
}

aclError stream_create(const struct context *context, bool is_default, aclrtStream *handle,
                       const char *call) {
    int device = context->origin.device;
    struct stream *stream = vacant_stream(device);
    if (!stream || !(stream->handle = handle_create(HANDLE_STREAM, stream)))
        return finding_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "out-of-memory", call,
                             "there is no room for a stream beside the %zu; destroy some",
                             n_streams);
    stream->context = context->handle;
    stream->origin = device_origin(device);
    stream->is_default = is_default;
    snprintf(stream->name, sizeof stream->name, "npu%d stream %zu%s", device, stream->index,
             is_default ? " (the NULL stream)" : "");
    *handle = stream->handle;
    return ACL_SUCCESS;
}

void stream_destroy(struct stream *stream, const char *call) {
    handle_destroy(stream->handle, call);
    stream->handle = NULL;
    stream_await(stream, stream_last_tick(stream));
    vclock_join(&host_clock, &stream->clock);
    queue_take_fault(stream->queue, UINT64_MAX);
    stream->context = NULL;
}

static aclError check_context(const struct stream *stream, enum stream_use use, const char *call) {
    struct context *context;
    if (use == STREAM_OBSERVE)
        return ACL_SUCCESS;
    ACL_TRY(device_current_context(&context, call));
    if (context->handle == stream->context)
        return ACL_SUCCESS;
    return (use == STREAM_LAUNCH ? npu_error : npu_warning)(
        ACL_ERROR_RT_STREAM_CONTEXT, use == STREAM_LAUNCH ? "wrong-context" : "foreign-stream",
        call,
        "aclrtCreateStream made %s in another context than this thread's, which is on npu%d; make "
        "the stream's context current first",
        stream->name, context->origin.device);
}

aclError stream_find(aclrtStream handle, enum stream_use use, struct stream **stream,
                     const char *call) {
    if (!handle) {
        struct context *context;
        ACL_TRY(device_current_context(&context, call));
        if (!context->default_stream)
            ACL_TRY(stream_create(context, true, &context->default_stream, call));
        handle = context->default_stream;
    }
    *stream = handle_find(HANDLE_STREAM, handle, call);
    if (!*stream)
        return ACL_ERROR_RT_INVALID_HANDLE;
    if ((*stream)->is_default)
        return ACL_SUCCESS;
    ACL_TRY(check_context(*stream, use, call));
    return device_check_origin((*stream)->origin, (*stream)->name, call);
}

struct stream *stream_next(size_t *cursor) {
    while (*cursor < n_streams)
        if (streams[(*cursor)++]->handle)
            return streams[*cursor - 1];
    return NULL;
}

uint64_t stream_known_tick(const struct stream *stream, const struct stream *other) {
    uint64_t by_host = vclock_get(&host_clock, other->index);
    uint64_t by_stream = stream ? vclock_get(&stream->clock, other->index) : 0;
    return by_host > by_stream ? by_host : by_stream;
}

void stream_push(struct stream *stream, struct task *task) {
    bool is_held_back = settings_is_strict() && !task->is_awaited;
    vclock_raise(&stream->clock, stream->index, queue_push(stream->queue, task, is_held_back));
}

struct point {
    struct queue *queue;
    uint64_t tick;
};

static aclError run_wait(void *payload) {
    const struct point *point = payload;
    queue_wait(point->queue, point->tick);
    return ACL_SUCCESS;
}

aclError stream_follow(struct stream *stream, struct stream *other, const struct vclock *clock,
                       const char *call) {
    uint64_t tick = vclock_get(clock, other->index);
    if (tick > stream_known_tick(stream, other)) {
        struct task *task = task_create(call, run_wait, 0, sizeof(struct point));
        if (!task)
            return finding_no_memory(call);
        *(struct point *)task->payload = (struct point){other->queue, tick};
        stream_push(stream, task);
    }
    vclock_join(&stream->clock, clock);
    return ACL_SUCCESS;
}

void stream_await_unseen(struct stream *stream, uint64_t tick) {
    lock_drop();
    queue_wait(stream->queue, tick);
    lock_take();
}

void stream_await(struct stream *stream, uint64_t tick) {
    stream_await_unseen(stream, tick);
    vclock_raise(&host_clock, stream->index, tick);
}

/* All that the clock covers is over. */
static aclError observe(const struct vclock *clock) {
    vclock_join(&host_clock, clock);
    for (size_t i = 0; i < clock->n; i++)
        if (clock->ticks[i])
            ACL_TRY(queue_take_fault(streams[i]->queue, clock->ticks[i]));
    return ACL_SUCCESS;
}

aclError stream_synchronize(const struct vclock *clock, const char *call) {
    struct vclock awaited; /* the caller's may change while the lock is dropped */
    vclock_copy(&awaited, clock);
    lock_drop();
    double start = timeline_begin();
    for (size_t i = 0; i < awaited.n; i++)
        queue_allow(streams[i]->queue, awaited.ticks[i]);
    for (size_t i = 0; i < awaited.n; i++)
        queue_wait(streams[i]->queue, awaited.ticks[i]);
    timeline_end(start, call);
    lock_take();
    return observe(&awaited);
}

aclError stream_poll(struct stream *stream, const struct vclock *clock, bool *is_over) {
    uint64_t tick = vclock_get(clock, stream->index);
    bool is_first = tick > stream->polled_tick && tick > stream_known_tick(NULL, stream);
    if (is_first)
        stream->polled_tick = tick;
    *is_over = !(is_first && settings_is_checking()) && queue_is_done(stream->queue, tick);
    queue_allow(stream->queue, tick);
    return *is_over ? observe(clock) : ACL_SUCCESS;
}
