/* The way of all work through a device's task queue. */
#include "eager/state.h"

#include <stdlib.h>

enum {
    FIRST_WORKSPACE_BYTES = 1 << 16
};

struct queued {
    struct task task;
    struct task_context context;
    isotile_error *result; /* of a caller that waits; else NULL */
};

void tasks_keep_fault(struct eager_device *device, const isotile_error *fault) {
    pthread_mutex_lock(&device->lock);
    if (!device->has_fault)
        device->fault = *fault;
    device->has_fault = true;
    pthread_mutex_unlock(&device->lock);
}

static isotile_status take_fault(struct eager_device *device, isotile_error *err) {
    if (!err || !device->has_fault)
        return ISOTILE_OK;
    pthread_mutex_lock(&device->lock);
    isotile_status status = device->has_fault ? device->fault.status : ISOTILE_OK;
    *err = device->fault;
    device->has_fault = false;
    pthread_mutex_unlock(&device->lock);
    if (status != ISOTILE_OK)
        error_prefix(err, "an earlier launch failed (TASK_QUEUE_ENABLE=0 raises it at its line)");
    return status;
}

static void run_queued(const void *argument) {
    const struct queued *queued = argument;
    struct eager_device *device = queued->context.stream->device;
    isotile_error fault;
    device_enter(device, NULL); /* if this fails, so does the task */
    if (queued->task.run(&queued->context, queued->task.payload, &fault) != ISOTILE_OK) {
        if (queued->task.name)
            error_prefix(&fault, "%s on npu:%d", queued->task.name, device->index);
        if (queued->result)
            *queued->result = fault;
        else
            tasks_keep_fault(device, &fault);
    }
    if (!queued->task.is_borrowed)
        free(queued->task.payload);
}

isotile_status tasks_submit(struct eager_stream *stream, struct task task, isotile_error *err) {
    if (!task.payload)
        return error_no_memory(err);
    struct task_queue *queue = stream->device->queue;
    struct eager_graph *capture = stream->capture;
    bool is_inline = eager_runtime.flags & EAGER_INLINE;
    struct queued queued = {
        task,
        {stream, capture ? &capture->workspaces[stream->id] : &stream->workspace, capture},
        is_inline ? err : NULL};
    if (queued.result)
        queued.result->status = ISOTILE_OK;
    task_queue_push(queue, run_queued, &queued, sizeof queued);
    if (is_inline)
        task_queue_wait(queue, task_queue_ticket(queue));
    else
        task_queue_flush(queue);
    return queued.result && queued.result->status ? queued.result->status
                                                  : take_fault(stream->device, err);
}

isotile_status tasks_drain(struct eager_device *device, isotile_error *err) {
    task_queue_wait(device->queue, task_queue_ticket(device->queue));
    TRY(device_enter(device, err));
    return take_fault(device, err);
}

isotile_status workspace_reserve(const struct task_context *context, size_t n_bytes, void **memory,
                                 isotile_error *err) {
    struct workspace *workspace = context->workspace;
    if (n_bytes > workspace->n_bytes) {
        n_bytes = max_size(n_bytes, max_size(2 * workspace->n_bytes, FIRST_WORKSPACE_BYTES));
        TRY(ACL_CALL(err, aclrtMalloc, &workspace->blocks[workspace->n_blocks], n_bytes,
                     ACL_MEM_MALLOC_HUGE_FIRST));
        workspace->n_blocks++;
        workspace->n_bytes = n_bytes;
        device_count(context->stream->device, EAGER_SEGMENTS, 1);
    }
    *memory = workspace->n_blocks ? workspace->blocks[workspace->n_blocks - 1] : NULL;
    return ISOTILE_OK;
}

void workspace_free(struct eager_device *device, struct workspace *workspace) {
    for (; workspace->n_blocks > 0; workspace->n_blocks--) {
        eager_runtime.cann.aclrtFree(workspace->blocks[workspace->n_blocks - 1]);
        device_count(device, EAGER_SEGMENTS, -1);
    }
}
