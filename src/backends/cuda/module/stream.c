/* The runtime's streams and events, which are CUDA's own. */
#include "backends/cuda/module/player.h"

#include <stdlib.h>

struct gpu_event {
    struct event base;
    CUevent handle;
    struct ledger *ledger; /* of the stream that last recorded it; NULL if none has */
    uint64_t ticket;
};

static struct gpu_event *as_gpu_event(struct event *event) {
    return (struct gpu_event *)event;
}

/* ---- For the ledger ---- */

static isotile_status pinned_create(struct stream *stream, size_t n_bytes, void **pinned,
                                    isotile_error *err) {
    return CUDA_CALL(driver_of(stream), err, cuMemHostAlloc, pinned, n_bytes, 0);
}

static void pinned_destroy(struct stream *stream, void *pinned) {
    driver_of(stream)->cuMemFreeHost(pinned);
}

static isotile_status copy_directly(struct stream *stream, void *to, const void *from,
                                    size_t n_bytes, enum copy_direction direction,
                                    isotile_error *err) {
    const struct driver *driver = driver_of(stream);
    CUstream handle = as_gpu_stream(stream)->handle;
    if (direction == COPY_TO_DEVICE)
        return CUDA_CALL(driver, err, cuMemcpyHtoDAsync, device_address(to), from, n_bytes, handle);
    if (direction == COPY_TO_HOST)
        return CUDA_CALL(driver, err, cuMemcpyDtoHAsync, to, device_address(from), n_bytes, handle);
    return CUDA_CALL(driver, err, cuMemcpyDtoDAsync, device_address(to), device_address(from),
                     n_bytes, handle);
}

static isotile_status timer_open(struct stream *stream, void **timer, isotile_error *err) {
    CUevent event;
    TRY(CUDA_CALL(driver_of(stream), err, cuEventCreate, &event, CU_EVENT_DEFAULT));
    *timer = event;
    return ISOTILE_OK;
}

static void timer_close(struct stream *stream, void *timer) {
    driver_of(stream)->cuEventDestroy(timer);
}

static isotile_status timer_record(struct stream *stream, void *timer, isotile_error *err) {
    return CUDA_CALL(driver_of(stream), err, cuEventRecord, timer, as_gpu_stream(stream)->handle);
}

static float milliseconds(struct stream *stream, void *from, void *to) {
    float elapsed = 0;
    driver_of(stream)->cuEventElapsedTime(&elapsed, from, to);
    return elapsed;
}

static const struct ledger_calls ledger_calls = {pinned_create, pinned_destroy, copy_directly,
                                                 timer_open,    timer_close,    timer_record,
                                                 milliseconds};

/* ---- Streams ---- */

static isotile_status synchronize(struct stream *base, isotile_error *err) {
    GPU_ENTER(base->device);
    struct gpu_stream *stream = as_gpu_stream(base);
    isotile_status status = CUDA_CALL(driver_of(base), err, cuStreamSynchronize, stream->handle);
    if (stream->ledger)
        ledger_settle(stream->ledger, UINT64_MAX, status == ISOTILE_OK);
    return status;
}

static void stream_destroy(struct stream *base) {
    GPU_ENTER(base->device);
    struct gpu_stream *stream = as_gpu_stream(base);
    synchronize(base, NULL);
    player_destroy(stream->player);
    allocator_trim(as_gpu(base->device)->allocator);
    ledger_destroy(stream->ledger);
    driver_of(base)->cuStreamDestroy(stream->handle);
    free(stream);
}

static isotile_status stream_create(struct device *device, struct stream **out,
                                    isotile_error *err) {
    GPU_ENTER(device);
    const struct driver *driver = &as_gpu(device)->driver;
    CUstream handle;
    *out = NULL;
    TRY(CUDA_CALL(driver, err, cuStreamCreate, &handle, CU_STREAM_NON_BLOCKING));
    struct gpu_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        driver->cuStreamDestroy(handle);
        return error_no_memory(err);
    }
    *stream = (struct gpu_stream){{device}, handle, .player = player_create(stream)};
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
    /* On Linux, CUDA starts work as it is queued. */
}

static isotile_status launch_all(struct stream *stream, const struct op *ops, size_t n_ops,
                                 void *workspace, isotile_error *err) {
    GPU_ENTER(stream->device);
    return player_run(as_gpu_stream(stream)->player, ops, n_ops, workspace, err);
}

static isotile_status launch(struct stream *stream, const struct op *op, void *workspace,
                             isotile_error *err) {
    return launch_all(stream, op, 1, workspace, err);
}

static isotile_status copy(struct stream *stream, void *to, const void *from, size_t n_bytes,
                           enum copy_direction direction, isotile_error *err) {
    GPU_ENTER(stream->device);
    if (n_bytes == 0)
        return ISOTILE_OK;
    if (direction == COPY_ON_DEVICE)
        return copy_directly(stream, to, from, n_bytes, direction, err);
    return (direction == COPY_TO_DEVICE ? ledger_upload : ledger_download)(
        as_gpu_stream(stream)->ledger, to, from, n_bytes, err);
}

static isotile_status stamp(struct stream *stream, double *when, isotile_error *err) {
    GPU_ENTER(stream->device);
    return ledger_stamp(as_gpu_stream(stream)->ledger, when, err);
}

/* ---- Events. CUDA too takes one that was never recorded for done. ---- */

static isotile_status event_create(struct device *device, struct event **out, isotile_error *err) {
    GPU_ENTER(device);
    struct gpu_event *event = calloc(1, sizeof *event);
    if (!event)
        return error_no_memory(err);
    event->base.device = device;
    isotile_status status = CUDA_CALL(&as_gpu(device)->driver, err, cuEventCreate, &event->handle,
                                      CU_EVENT_DISABLE_TIMING);
    if (status == ISOTILE_OK)
        *out = &event->base;
    else
        free(event);
    return status;
}

static void event_destroy(struct event *event) {
    GPU_ENTER(event->device);
    as_gpu(event->device)->driver.cuEventDestroy(as_gpu_event(event)->handle);
    free(event);
}

static isotile_status event_record(struct event *base, struct stream *stream, isotile_error *err) {
    GPU_ENTER(base->device);
    struct gpu_event *event = as_gpu_event(base);
    event->ledger = as_gpu_stream(stream)->ledger;
    event->ticket = ledger_ticket(event->ledger);
    return CUDA_CALL(driver_of(stream), err, cuEventRecord, event->handle,
                     as_gpu_stream(stream)->handle);
}

static isotile_status stream_wait(struct stream *stream, struct event *event, isotile_error *err) {
    GPU_ENTER(stream->device);
    return CUDA_CALL(driver_of(stream), err, cuStreamWaitEvent, as_gpu_stream(stream)->handle,
                     as_gpu_event(event)->handle, 0);
}

/* After a fault nothing runs any more, and waiting for the event tells why. */
static bool event_is_done(struct event *event) {
    GPU_ENTER(event->device);
    return as_gpu(event->device)->driver.cuEventQuery(as_gpu_event(event)->handle) !=
           CUDA_ERROR_NOT_READY;
}

static isotile_status event_synchronize(struct event *base, isotile_error *err) {
    GPU_ENTER(base->device);
    struct gpu_event *event = as_gpu_event(base);
    isotile_status status =
        CUDA_CALL(&as_gpu(base->device)->driver, err, cuEventSynchronize, event->handle);
    if (event->ledger)
        ledger_settle(event->ledger, event->ticket, status == ISOTILE_OK);
    return status;
}

void gpu_add_stream_calls(struct device_calls *calls) {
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
