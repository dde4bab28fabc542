/* The calls with which a client creates streams, waits for them and takes them down. */
#include "capture.h"
#include "handle.h"
#include "pointer.h"

aclError aclrtCreateStream(aclrtStream *stream) {
    ENTER(__func__);
    struct context *context;
    ACL_TRY(POINTER_CHECK_OUTPUT(stream));
    ACL_TRY(device_current_context(&context, __func__));
    return stream_create(context, false, stream, __func__);
}

static aclError check_not_recording(const struct stream *stream, const char *call) {
    if (stream->capture || stream->update)
        return finding_error(ACL_ERROR_RT_STREAM_CAPTURED, "capture-state", call,
                             "%s is in a capture or a task update; end that first", stream->name);
    return ACL_SUCCESS;
}

aclError aclrtDestroyStream(aclrtStream handle) {
    ENTER(__func__);
    struct stream *stream;
    if (!handle)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", __func__,
                             "the NULL stream cannot be destroyed");
    ACL_TRY(stream_find(handle, STREAM_LAUNCH, &stream, __func__));
    ACL_TRY(check_not_recording(stream, __func__));
    stream_destroy(stream, __func__);
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeStream(aclrtStream handle) {
    ENTER(__func__);
    struct stream *stream;
    ACL_TRY(stream_find(handle, STREAM_OBSERVE, &stream, __func__));
    ACL_TRY(capture_forbid_on_stream(stream, __func__));
    ACL_TRY(capture_forbid_on_thread(__func__));
    return stream_synchronize(&stream->clock, __func__);
}

aclError aclrtStreamQuery(aclrtStream handle, aclrtStreamStatus *status) {
    ENTER(__func__);
    struct stream *stream;
    ACL_TRY(POINTER_CHECK_OUTPUT(status));
    ACL_TRY(stream_find(handle, STREAM_OBSERVE, &stream, __func__));
    ACL_TRY(capture_forbid_on_stream(stream, __func__));
    bool is_over;
    aclError code = stream_poll(stream, &stream->clock, &is_over);
    *status = is_over ? ACL_STREAM_STATUS_COMPLETE : ACL_STREAM_STATUS_NOT_READY;
    return code;
}

/* A stream that another thread is capturing may still have earlier work, which this waits for. */
static aclError synchronize_device(int device, const char *call) {
    struct vclock clock;
    clock.n = 0;
    const struct stream *stream;
    for (size_t cursor = 0; (stream = stream_next(&cursor));)
        if (stream->origin.device == device)
            vclock_join(&clock, &stream->clock);
    return stream_synchronize(&clock, call);
}

aclError aclrtSynchronizeDevice(void) {
    ENTER(__func__);
    struct context *context;
    ACL_TRY(device_current_context(&context, __func__));
    ACL_TRY(capture_forbid_on_thread(__func__));
    return synchronize_device(context->origin.device, __func__);
}

aclError aclrtResetDevice(int32_t device) {
    ENTER(__func__);
    ACL_TRY(device_check_id(device, __func__));
    ACL_TRY(capture_forbid_on_thread(__func__));
    while (synchronize_device(device, __func__) != ACL_SUCCESS)
        continue; /* a reset clears the faults */
    device_note_reset(device);
    return ACL_SUCCESS;
}

aclError aclrtDestroyContext(aclrtContext handle) {
    ENTER(__func__);
    struct context *context = handle_find(HANDLE_CONTEXT, handle, __func__);
    if (!context)
        return ACL_ERROR_RT_INVALID_HANDLE;
    if (context->is_default)
        return finding_error(ACL_ERROR_RT_PARAM_INVALID, "bad-argument", __func__,
                             "this is a device's default context; call aclrtResetDevice instead");
    ACL_TRY(device_check_origin(context->origin, "the context", __func__));
    struct stream *stream;
    for (size_t cursor = 0; (stream = stream_next(&cursor));) {
        if (stream->context != handle)
            continue;
        ACL_TRY(check_not_recording(stream, __func__));
        if (!stream->is_default)
            ACL_TRY(npu_warning(ACL_ERROR_RT_PARAM_INVALID, "leak", __func__,
                                "the context still has %s from aclrtCreateStream; destroy it first",
                                stream->name));
    }
    device_destroy_context(context, __func__);
    for (size_t cursor = 0; (stream = stream_next(&cursor));)
        if (stream->context == handle && !stream->capture && !stream->update)
            stream_destroy(stream, __func__);
    return ACL_SUCCESS;
}
