#include "event.h"

#include "base/clock.h"
#include "capture.h"
#include "handle.h"
#include "pointer.h"

#include <stdlib.h>
#include <string.h>

static void release_stamp(void *payload) {
    struct stamp *stamp = payload;
    if (stamp && --stamp->n_references == 0)
        free(stamp);
}

static aclError run_record(void *payload) {
    ((struct stamp *)payload)->seconds = clock_seconds();
    return ACL_SUCCESS;
}

static void forget_record(struct event *event) {
    release_stamp(event->stamp);
    event->stamp = NULL;
    event->stream = NULL;
    event->graph = NULL;
}

aclError event_record(struct event *event, struct stream *stream, const char *call) {
    struct stamp *stamp = malloc(sizeof *stamp);
    struct task *task = stamp ? task_create(call, run_record, 0, 0) : NULL;
    if (!task) {
        free(stamp);
        return finding_no_memory(call);
    }
    *stamp = (struct stamp){.n_references = 2};
    task->payload = stamp;
    task->release = release_stamp;
    stream_push(stream, task);
    forget_record(event);
    event->stream = stream;
    event->stamp = stamp;
    vclock_copy(&event->clock, &stream->clock);
    return ACL_SUCCESS;
}

aclError event_wait(const struct event *event, struct stream *stream, const char *call) {
    return event->stream ? stream_follow(stream, event->stream, &event->clock, call) : ACL_SUCCESS;
}

/* The capture that holds the latest record, if that is still going on. */
static struct graph *capture_of(const struct event *event) {
    struct graph *graph = handle_peek(HANDLE_GRAPH, event->graph);
    return graph && graph->status != ACL_MODEL_RI_CAPTURE_STATUS_NONE ? graph : NULL;
}

static aclError find_event(aclrtEvent handle, struct event **event, const char *call) {
    *event = handle_find(HANDLE_EVENT, handle, call);
    if (!*event)
        return ACL_ERROR_RT_INVALID_HANDLE;
    return device_check_origin((*event)->origin, "the event", call);
}

/* For the host, which cannot observe a record that is only being captured. */
static aclError find_observable(aclrtEvent handle, struct event **event, const char *call) {
    ACL_TRY(find_event(handle, event, call));
    const struct graph *graph = capture_of(*event);
    return graph ? capture_forbid_on_stream(graph->lanes[0].stream, call) : ACL_SUCCESS;
}

static aclError create_event(aclrtEvent *out, uint32_t flags, bool can_be_reset, const char *call) {
    struct context *context;
    ACL_TRY(pointer_check(out, sizeof *out, true, "event", call));
    ACL_TRY(device_current_context(&context, call));
    struct event *event = malloc(sizeof *event);
    *out = event ? handle_create(HANDLE_EVENT, event) : NULL;
    if (!*out) {
        free(event);
        return finding_no_memory(call);
    }
    memset(event, 0, offsetof(struct event, clock.ticks));
    event->origin = device_origin(context->origin.device);
    event->is_external = flags & ACL_EVENT_EXTERNAL;
    event->can_be_reset = can_be_reset;
    return ACL_SUCCESS;
}

aclError aclrtCreateEvent(aclrtEvent *event) {
    ENTER(__func__);
    return create_event(event, 0, true, __func__);
}

aclError aclrtCreateEventWithFlag(aclrtEvent *event, uint32_t flags) {
    ENTER(__func__);
    return create_event(event, flags, true, __func__);
}

aclError aclrtCreateEventExWithFlag(aclrtEvent *event, uint32_t flags) {
    ENTER(__func__);
    return create_event(event, flags, false, __func__);
}

aclError aclrtDestroyEvent(aclrtEvent handle) {
    ENTER(__func__);
    struct event *event;
    ACL_TRY(find_event(handle, &event, __func__));
    handle_destroy(handle, __func__);
    forget_record(event);
    free(event);
    return ACL_SUCCESS;
}

aclError aclrtRecordEvent(aclrtEvent handle, aclrtStream stream_handle) {
    ENTER(__func__);
    struct event *event;
    struct stream *stream;
    ACL_TRY(find_event(handle, &event, __func__));
    ACL_TRY(stream_find(stream_handle, STREAM_TRANSFER, &stream, __func__));
    struct graph *graph = stream->capture;
    if (!graph)
        return event_record(event, stream, __func__);
    if (event->is_external)
        return graph_link(graph, handle, true, __func__);
    forget_record(event);
    event->graph = graph->handle;
    event->lane_clock = graph->lanes[stream->lane].clock;
    return ACL_SUCCESS;
}

aclError aclrtStreamWaitEvent(aclrtStream stream_handle, aclrtEvent handle) {
    ENTER(__func__);
    struct event *event;
    struct stream *stream;
    ACL_TRY(find_event(handle, &event, __func__));
    ACL_TRY(stream_find(stream_handle, STREAM_TRANSFER, &stream, __func__));
    struct graph *graph = capture_of(event);
    if (graph)
        return capture_follow(stream, graph, &event->lane_clock, __func__);
    if (!stream->capture)
        return event_wait(event, stream, __func__);
    if (event->is_external || event->stream)
        return graph_link(stream->capture, handle, false, __func__);
    return ACL_SUCCESS;
}

aclError aclrtResetEvent(aclrtEvent handle, aclrtStream stream_handle) {
    ENTER(__func__);
    struct event *event;
    struct stream *stream;
    ACL_TRY(find_event(handle, &event, __func__));
    ACL_TRY(stream_find(stream_handle, STREAM_TRANSFER, &stream, __func__));
    if (!event->can_be_reset)
        return finding_error(ACL_ERROR_RT_PARAM_INVALID, "bad-argument", __func__,
                             "an event from aclrtCreateEventExWithFlag cannot be reset; just "
                             "record it again");
    if (!stream->capture || event->graph)
        forget_record(event);
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeEvent(aclrtEvent handle) {
    ENTER(__func__);
    struct event *event;
    ACL_TRY(find_observable(handle, &event, __func__));
    ACL_TRY(capture_forbid_on_thread(__func__));
    return event->stream ? stream_synchronize(&event->clock, __func__) : ACL_SUCCESS;
}

aclError aclrtQueryEventStatus(aclrtEvent handle, aclrtEventRecordedStatus *status) {
    ENTER(__func__);
    struct event *event;
    ACL_TRY(POINTER_CHECK_OUTPUT(status));
    ACL_TRY(find_observable(handle, &event, __func__));
    bool is_over = true;
    aclError code =
        event->stream ? stream_poll(event->stream, &event->clock, &is_over) : ACL_SUCCESS;
    *status = is_over ? ACL_EVENT_RECORDED_STATUS_COMPLETE : ACL_EVENT_RECORDED_STATUS_NOT_READY;
    return code;
}

/* It waits for the record if it must, so that the result does not depend on timing. */
static aclError read_time(aclrtEvent handle, const char *name, double *seconds, const char *call) {
    for (;;) {
        struct event *event;
        ACL_TRY(find_observable(handle, &event, call));
        if (!event->stream)
            return finding_error(ACL_ERROR_RT_PARAM_INVALID, "bad-argument", call,
                                 "`%s` has not been recorded", name);
        uint64_t tick = vclock_get(&event->clock, event->stream->index);
        if (queue_is_done(event->stream->queue, tick)) {
            *seconds = event->stamp->seconds;
            return ACL_SUCCESS;
        }
        stream_await_unseen(event->stream, tick);
    }
}

aclError aclrtEventElapsedTime(float *ms, aclrtEvent start, aclrtEvent end) {
    ENTER(__func__);
    double start_seconds, end_seconds;
    ACL_TRY(POINTER_CHECK_OUTPUT(ms));
    ACL_TRY(read_time(start, "start", &start_seconds, __func__));
    ACL_TRY(read_time(end, "end", &end_seconds, __func__));
    *ms = (float)(1e3 * (end_seconds - start_seconds));
    return ACL_SUCCESS;
}
