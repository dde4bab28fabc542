/* Streams. None is ACL's default one, whose races the checker only warns of. */
#include "eager/state.h"

#include <inttypes.h>
#include <stdlib.h>

static isotile_status create(struct eager_device *device, size_t id, isotile_error *err) {
    aclrtStream handle;
    TRY(device_enter(device, err));
    TRY(ACL_CALL(err, aclrtCreateStream, &handle));
    struct eager_stream *stream = calloc(1, sizeof *stream), *none = NULL;
    if (stream)
        *stream = (struct eager_stream){{&device->base}, device, id, handle};
    if (stream && atomic_compare_exchange_strong(&device->streams[id], &none, stream))
        return ISOTILE_OK;
    eager_runtime.cann.aclrtDestroyStream(handle);
    free(stream);
    return none ? ISOTILE_OK : error_no_memory(err);
}

isotile_status eager_stream(int index, int64_t id, struct eager_stream **stream,
                            isotile_error *err) {
    struct eager_device *device;
    TRY(device_get(index, &device, err));
    if (id < 0 || id >= EAGER_STREAMS)
        return error_set(err, ISOTILE_ERR_INVALID, "npu:%d has no stream %" PRId64, index, id);
    if (!device->streams[id])
        TRY(create(device, (size_t)id, err));
    *stream = device->streams[id];
    return ISOTILE_OK;
}

bool eager_stream_is_capturing(const struct eager_stream *stream) {
    return stream->capture;
}

isotile_status stream_check_live(const char *what, isotile_error *err) {
    if (eager_is_tracing())
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "%s cannot be part of a program", what);
    return ISOTILE_OK;
}

isotile_status eager_check_may_wait(const struct eager_stream *stream, const char *what,
                                    isotile_error *err) {
    TRY(stream_check_live(what, err));
    if (stream->capture)
        return error_set(err, ISOTILE_ERR_DEVICE,
                         "%s is not permitted when the stream is capturing, since it needs the "
                         "host; do it before or after the capture",
                         what);
    return ISOTILE_OK;
}

isotile_status eager_stream_synchronize(struct eager_stream *stream, isotile_error *err) {
    TRY(eager_check_may_wait(stream, "waiting for a stream", err));
    uint64_t n_recorded = stream->n_recorded;
    struct eager_graph *retired = graphs_take_retired(stream->device, stream);
    isotile_status launched = tasks_drain(stream->device, err);
    isotile_status ran = ACL_CALL(launched ? NULL : err, aclrtSynchronizeStream, stream->handle);
    stream->n_synchronized = n_recorded;
    graphs_free(retired);
    return launched ? launched : ran;
}

isotile_status eager_device_synchronize(int index, isotile_error *err) {
    struct eager_device *device;
    TRY(device_get(index, &device, err));
    for (size_t id = 0; id < EAGER_STREAMS; id++)
        if (device->streams[id])
            TRY(eager_check_may_wait(device->streams[id], "waiting for a device", err));
    struct eager_graph *retired = graphs_take_retired(device, NULL);
    isotile_status first = ISOTILE_OK;
    for (size_t id = 0; id < EAGER_STREAMS; id++) {
        struct eager_stream *stream = device->streams[id];
        isotile_status status =
            stream ? eager_stream_synchronize(stream, first ? NULL : err) : ISOTILE_OK;
        first = first ? first : status;
    }
    graphs_free(retired);
    return first;
}

isotile_status eager_stream_query(struct eager_stream *stream, bool *is_idle, isotile_error *err) {
    aclrtStreamStatus status;
    TRY(eager_check_may_wait(stream, "querying a stream", err));
    TRY(tasks_drain(stream->device, err));
    TRY(ACL_CALL(err, aclrtStreamQuery, stream->handle, &status));
    *is_idle = status == ACL_STREAM_STATUS_COMPLETE;
    return ISOTILE_OK;
}

isotile_status eager_stream_handle(struct eager_stream *stream, void **handle, isotile_error *err) {
    *handle = stream->handle;
    TRY(stream_check_live("a raw stream", err));
    return tasks_drain(stream->device, err);
}
