/* Copies between the host and a device. */
#include "eager/state.h"

#include <stdlib.h>
#include <string.h>

static const char *name_of(const struct eager_copy *copy) {
    return copy->is_upload ? "a copy from the CPU" : "a copy to the CPU";
}

/* With no stream, it is done on return. */
static isotile_status transfer(const struct eager_copy *copy, aclrtStream stream,
                               isotile_error *err) {
    void *to = copy->is_upload ? copy->device_data : copy->host_data;
    const void *from = copy->is_upload ? copy->host_data : copy->device_data;
    aclrtMemcpyKind kind = copy->is_upload ? ACL_MEMCPY_HOST_TO_DEVICE : ACL_MEMCPY_DEVICE_TO_HOST;
    if (stream)
        return ACL_CALL(err, aclrtMemcpyAsync, to, copy->n_bytes, from, copy->n_bytes, kind,
                        stream);
    return ACL_CALL(err, aclrtMemcpy, to, copy->n_bytes, from, copy->n_bytes, kind);
}

static isotile_status copy_task(const struct task_context *context, void *copy,
                                isotile_error *err) {
    return transfer(copy, context->stream->handle, err);
}

static isotile_status queue_copy(struct eager_stream *stream, const struct eager_copy *copy,
                                 isotile_error *err) {
    TRY(eager_record_stream(copy->pinned, stream, err));
    struct eager_copy *kept = malloc(sizeof *kept);
    if (kept)
        *kept = *copy;
    return tasks_submit(stream, (struct task){name_of(copy), copy_task, kept}, err);
}

static isotile_status stage_upload(struct eager_stream *stream, struct eager_copy copy,
                                   isotile_error *err) {
    TRY(eager_allocate_pinned(stream->device->index, copy.n_bytes, &copy.pinned, err));
    copy.host_data = memcpy(eager_memory_data(copy.pinned), copy.host_data, copy.n_bytes);
    isotile_status status = queue_copy(stream, &copy, err);
    eager_release(copy.pinned);
    return status;
}

isotile_status eager_copy(struct eager_stream *stream, const struct eager_copy *copy,
                          isotile_error *err) {
    if (copy->n_bytes == 0)
        return ISOTILE_OK;
    /* ACL queues only copies between aligned addresses. */
    bool may_queue = !copy->is_blocking && (uintptr_t)copy->device_data % CACHE_LINE == 0;
    if (may_queue && copy->pinned && (uintptr_t)copy->host_data % CACHE_LINE == 0)
        return queue_copy(stream, copy, err);
    TRY(eager_check_may_wait(stream, name_of(copy), err));
    if (may_queue && copy->is_upload)
        return stage_upload(stream, *copy, err);
    TRY(eager_stream_synchronize(stream, err));
    isotile_status status = transfer(copy, NULL, err);
    if (status != ISOTILE_OK)
        error_prefix(err, "%s (aten::copy_) on npu:%d", name_of(copy), stream->device->index);
    return status;
}
