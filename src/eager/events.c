/* Events, for the client and for the allocator. */
#include "eager/state.h"

#include <stdlib.h>

struct eager_event {
    struct event base;
    aclrtEvent handle;
    struct eager_stream *stream; /* that last recorded it; NULL if none has */
    uint64_t ticket;             /* among that stream's records */
    struct eager_graph *capture; /* that it was recorded in; only for comparing */
};

static _Thread_local bool may_query;

static isotile_status record_task(const struct task_context *context, void *handle,
                                  isotile_error *err) {
    return ACL_CALL(err, aclrtRecordEvent, handle, context->stream->handle);
}

static isotile_status wait_task(const struct task_context *context, void *handle,
                                isotile_error *err) {
    return ACL_CALL(err, aclrtStreamWaitEvent, context->stream->handle, handle);
}

static isotile_status destroy_task(UNUSED const struct task_context *context, void *handle,
                                   isotile_error *err) {
    return ACL_CALL(err, aclrtDestroyEvent, handle);
}

static isotile_status record(struct eager_event *event, struct eager_stream *stream, bool is_timed,
                             isotile_error *err) {
    if (event->stream && event->stream->device != stream->device)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the event belongs to npu:%d, but the stream to npu:%d",
                         event->stream->device->index, stream->device->index);
    if (!event->handle) {
        TRY(device_enter(stream->device, err));
        TRY(ACL_CALL(err, aclrtCreateEventExWithFlag, &event->handle,
                     ACL_EVENT_SYNC | (is_timed ? ACL_EVENT_TIME_LINE : 0)));
    }
    event->stream = stream;
    event->capture = stream->capture;
    isotile_status status =
        tasks_submit(stream, (struct task){"Event.record", record_task, event->handle, true}, err);
    event->ticket = ++stream->n_recorded;
    return status;
}

isotile_status eager_event_record(struct eager_event **event, struct eager_stream *stream,
                                  bool is_timed, isotile_error *err) {
    TRY(stream_check_live("an event", err));
    if (!*event && !(*event = calloc(1, sizeof **event)))
        return error_no_memory(err);
    return record(*event, stream, is_timed, err);
}

/* Two devices have two queues, which only the host can order. */
isotile_status eager_stream_wait(struct eager_stream *stream, struct eager_event *event,
                                 isotile_error *err) {
    TRY(stream_check_live("an event", err));
    if (!event || !event->stream)
        return ISOTILE_OK;
    if (event->stream->device != stream->device)
        return eager_event_synchronize(event, err);
    if (event->capture && event->capture == event->stream->capture)
        stream->capture = event->capture;
    return tasks_submit(stream, (struct task){"Stream.wait_event", wait_task, event->handle, true},
                        err);
}

isotile_status eager_event_query(struct eager_event *event, bool *is_done, isotile_error *err) {
    aclrtEventRecordedStatus status = ACL_EVENT_RECORDED_STATUS_COMPLETE;
    if (event && event->stream) {
        TRY(tasks_drain(event->stream->device, err));
        TRY(ACL_CALL(err, aclrtQueryEventStatus, event->handle, &status));
    }
    *is_done = status == ACL_EVENT_RECORDED_STATUS_COMPLETE;
    return ISOTILE_OK;
}

isotile_status eager_event_synchronize(struct eager_event *event, isotile_error *err) {
    if (!event || !event->stream)
        return ISOTILE_OK;
    TRY(tasks_drain(event->stream->device, err));
    return ACL_CALL(err, aclrtSynchronizeEvent, event->handle);
}

isotile_status eager_event_elapsed(struct eager_event *start, struct eager_event *end,
                                   float *milliseconds, isotile_error *err) {
    if (!start || !start->stream || !end || !end->stream)
        return error_set(err, ISOTILE_ERR_INVALID, "both events must be recorded first");
    TRY(tasks_drain(end->stream->device, err));
    return ACL_CALL(err, aclrtEventElapsedTime, milliseconds, start->handle, end->handle);
}

void eager_event_destroy(struct eager_event *event) {
    if (event && event->stream && !eager_is_forked())
        tasks_submit(event->stream, (struct task){"Event", destroy_task, event->handle, true},
                     NULL);
    free(event);
}

/* ---- As the allocator sees them ---- */

static isotile_status use_create(struct device *device, struct event **out, isotile_error *err) {
    struct eager_event *event = calloc(1, sizeof *event);
    if (!event)
        return error_no_memory(err);
    event->base.device = device;
    *out = &event->base;
    return ISOTILE_OK;
}

static void use_destroy(struct event *event) {
    eager_event_destroy((struct eager_event *)event);
}

static isotile_status use_record(struct event *event, struct stream *stream, isotile_error *err) {
    return record((struct eager_event *)event, (struct eager_stream *)stream, false, err);
}

static isotile_status use_synchronize(struct event *event, isotile_error *err) {
    return eager_event_synchronize((struct eager_event *)event, err);
}

/* A query that succeeds orders the host after the event, and so would make it a matter of timing
 * whether the checker sees a wait that the client left out. */
static bool use_is_done(struct event *base) {
    struct eager_event *event = (struct eager_event *)base;
    bool is_done = !event->stream || event->ticket <= event->stream->n_synchronized;
    if (!is_done && (may_query || !(eager_runtime.flags & EAGER_CHECKED)))
        eager_event_query(event, &is_done, NULL);
    return is_done;
}

void events_allow_queries(bool are_allowed) {
    may_query = are_allowed;
}

void events_add_calls(struct device_calls *calls) {
    calls->event_create = use_create;
    calls->event_destroy = use_destroy;
    calls->event_record = use_record;
    calls->event_synchronize = use_synchronize;
    calls->event_is_done = use_is_done;
}
