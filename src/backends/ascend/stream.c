/* The runtime's streams and events, which are ACL's own. */
#include "backends/ascend/player.h"
#include "runtime/ledger.h"

#include <stdlib.h>

struct npu_event {
    struct event base;
    aclrtEvent handle;
    struct ledger *ledger; /* of the stream that last recorded it; NULL if none has */
    uint64_t ticket;
};

static struct npu_event *as_npu_event(struct event *event) {
    return (struct npu_event *)event;
}

/* ---- For the ledger ---- */

static const struct cann *cann_of(struct stream *stream) {
    return &as_npu(stream->device)->cann;
}

static isotile_status pinned_create(struct stream *stream, size_t n_bytes, void **pinned,
                                    isotile_error *err) {
    return CANN_CALL(cann_of(stream), err, aclrtMallocHost, pinned, n_bytes);
}

static void pinned_destroy(struct stream *stream, void *pinned) {
    cann_of(stream)->aclrtFreeHost(pinned);
}

static isotile_status copy_directly(struct stream *stream, void *to, const void *from,
                                    size_t n_bytes, enum copy_direction direction,
                                    isotile_error *err) {
    static const aclrtMemcpyKind kinds[] = {[COPY_TO_DEVICE] = ACL_MEMCPY_HOST_TO_DEVICE,
                                            [COPY_TO_HOST] = ACL_MEMCPY_DEVICE_TO_HOST,
                                            [COPY_ON_DEVICE] = ACL_MEMCPY_DEVICE_TO_DEVICE};
    return CANN_CALL(cann_of(stream), err, aclrtMemcpyAsync, to, n_bytes, from, n_bytes,
                     kinds[direction], as_npu_stream(stream)->handle);
}

static isotile_status timer_open(struct stream *stream, void **timer, isotile_error *err) {
    return CANN_CALL(cann_of(stream), err, aclrtCreateEventExWithFlag, timer, ACL_EVENT_TIME_LINE);
}

static void timer_close(struct stream *stream, void *timer) {
    cann_of(stream)->aclrtDestroyEvent(timer);
}

static isotile_status timer_record(struct stream *stream, void *timer, isotile_error *err) {
    return CANN_CALL(cann_of(stream), err, aclrtRecordEvent, timer, as_npu_stream(stream)->handle);
}

static float milliseconds(struct stream *stream, void *from, void *to) {
    float elapsed = 0;
    cann_of(stream)->aclrtEventElapsedTime(&elapsed, from, to);
    return elapsed;
}

static void graph_destroy(struct stream *stream, void *graph) {
    cann_of(stream)->aclmdlRIDestroy(graph);
}

static const struct ledger_calls ledger_calls = {pinned_create, pinned_destroy, copy_directly,
                                                 timer_open,    timer_close,    timer_record,
                                                 milliseconds,  graph_destroy};

/* ---- Streams and events ---- */

static isotile_status synchronize(struct stream *base, isotile_error *err) {
    struct npu *npu = as_npu(base->device);
    struct npu_stream *stream = as_npu_stream(base);
    NPU_ENTER(npu);
    isotile_status status = CANN_CALL(&npu->cann, err, aclrtSynchronizeStream, stream->handle);
    if (stream->ledger)
        ledger_settle(stream->ledger, UINT64_MAX, status == ISOTILE_OK);
    return status;
}

static void stream_destroy(struct stream *base) {
    struct npu_stream *stream = as_npu_stream(base);
    NPU_ENTER(as_npu(base->device));
    synchronize(base, NULL);
    player_destroy(stream->player);
    allocator_trim(as_npu(base->device)->allocator);
    ledger_destroy(stream->ledger);
    as_npu(base->device)->cann.aclrtDestroyStream(stream->handle);
    free(stream);
}

static isotile_status stream_create(struct device *device, struct stream **out,
                                    isotile_error *err) {
    struct npu *npu = as_npu(device);
    aclrtStream handle;
    *out = NULL;
    NPU_ENTER(npu);
    TRY(CANN_CALL(&npu->cann, err, aclrtCreateStream, &handle));
    struct npu_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        npu->cann.aclrtDestroyStream(handle);
        return error_no_memory(err);
    }
    *stream = (struct npu_stream){{device}, handle};
    stream->player = player_create(stream);
    isotile_status status = stream->player
                                ? ledger_create(&ledger_calls, &stream->base, &stream->ledger, err)
                                : error_no_memory(err);
    if (status == ISOTILE_OK)
        *out = &stream->base;
    else
        stream_destroy(&stream->base);
    return status;
}

static void stream_flush(struct stream *stream UNUSED) {
    /* ACL starts work as it is queued. */
}

static isotile_status launch_all(struct stream *stream, const struct op *ops, size_t n_ops,
                                 void *workspace, isotile_error *err) {
    NPU_ENTER(as_npu(stream->device));
    return player_run(as_npu_stream(stream)->player, ops, n_ops, workspace, err);
}

static isotile_status launch(struct stream *stream, const struct op *op, void *workspace,
                             isotile_error *err) {
    return launch_all(stream, op, 1, workspace, err);
}

static isotile_status copy(struct stream *base, void *to, const void *from, size_t n_bytes,
                           enum copy_direction direction, isotile_error *err) {
    struct npu_stream *stream = as_npu_stream(base);
    if (n_bytes == 0)
        return ISOTILE_OK;
    NPU_ENTER(as_npu(base->device));
    if (direction == COPY_ON_DEVICE)
        return copy_directly(base, to, from, n_bytes, direction, err);
    return (direction == COPY_TO_DEVICE ? ledger_upload : ledger_download)(stream->ledger, to, from,
                                                                           n_bytes, err);
}

static isotile_status stamp(struct stream *stream, double *when, isotile_error *err) {
    NPU_ENTER(as_npu(stream->device));
    return ledger_stamp(as_npu_stream(stream)->ledger, when, err);
}

static isotile_status event_create(struct device *device, struct event **out, isotile_error *err) {
    struct npu *npu = as_npu(device);
    NPU_ENTER(npu);
    struct npu_event *event = calloc(1, sizeof *event);
    if (!event)
        return error_no_memory(err);
    event->base.device = device;
    isotile_status status =
        CANN_CALL(&npu->cann, err, aclrtCreateEventExWithFlag, &event->handle, ACL_EVENT_SYNC);
    if (status == ISOTILE_OK)
        *out = &event->base;
    else
        free(event);
    return status;
}

static void event_destroy(struct event *event) {
    NPU_ENTER(as_npu(event->device));
    as_npu(event->device)->cann.aclrtDestroyEvent(as_npu_event(event)->handle);
    free(event);
}

static isotile_status event_record(struct event *base, struct stream *stream, isotile_error *err) {
    struct npu *npu = as_npu(base->device);
    struct npu_event *event = as_npu_event(base);
    NPU_ENTER(npu);
    event->ledger = as_npu_stream(stream)->ledger;
    event->ticket = ledger_ticket(event->ledger);
    return CANN_CALL(&npu->cann, err, aclrtRecordEvent, event->handle,
                     as_npu_stream(stream)->handle);
}

static isotile_status stream_wait(struct stream *stream, struct event *event, isotile_error *err) {
    struct npu *npu = as_npu(stream->device);
    if (!as_npu_event(event)->ledger)
        return ISOTILE_OK;
    NPU_ENTER(npu);
    return CANN_CALL(&npu->cann, err, aclrtStreamWaitEvent, as_npu_stream(stream)->handle,
                     as_npu_event(event)->handle);
}

static bool event_is_done(struct event *event) {
    struct npu *npu = as_npu(event->device);
    aclrtEventRecordedStatus status;
    NPU_ENTER(npu);
    return !as_npu_event(event)->ledger ||
           (npu->cann.aclrtQueryEventStatus(as_npu_event(event)->handle, &status) == ACL_SUCCESS &&
            status == ACL_EVENT_RECORDED_STATUS_COMPLETE);
}

static isotile_status event_synchronize(struct event *base, isotile_error *err) {
    struct npu *npu = as_npu(base->device);
    struct npu_event *event = as_npu_event(base);
    if (!event->ledger)
        return ISOTILE_OK;
    NPU_ENTER(npu);
    isotile_status status = CANN_CALL(&npu->cann, err, aclrtSynchronizeEvent, event->handle);
    ledger_settle(event->ledger, event->ticket, status == ISOTILE_OK);
    return status;
}

void npu_add_stream_calls(struct device_calls *calls) {
    calls->launch = launch;
    calls->launch_all = launch_all;
    calls->copy = copy;
    calls->stamp = stamp;
    calls->stream_create = stream_create;
    calls->stream_destroy = stream_destroy;
    calls->stream_flush = stream_flush;
    calls->stream_synchronize = synchronize;
    calls->event_create = event_create;
    calls->event_destroy = event_destroy;
    calls->event_record = event_record;
    calls->stream_wait = stream_wait;
    calls->event_is_done = event_is_done;
    calls->event_synchronize = event_synchronize;
}
