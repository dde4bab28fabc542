/* The runtime's device interface on the CPU. A stream is a task queue, and all streams of a device
 * share its thread pool. */
#include "backends/cpu/cpu.h"

#include "backends/cpu/dispatch.h"
#include "backends/cpu/packed.h"
#include "base/clock.h"
#include "base/system.h"
#include "runtime/task_queue.h"

#include <assert.h>
#include <stdlib.h>

struct cpu_device {
    struct device base;
    const struct cpu_kernels *kernels;
    struct pool *pool;
};

struct cpu_stream {
    struct stream base;
    struct task_queue *queue;
};

/* A place in a queue. It holds a reference to the queue, which may be NULL. */
struct mark {
    struct task_queue *queue;
    uint64_t ticket;
};

struct cpu_event {
    struct event base;
    struct mark mark;
};

static struct cpu_device *as_cpu(struct device *device) {
    return (struct cpu_device *)device;
}

static struct task_queue *queue_of(struct stream *stream) {
    return ((struct cpu_stream *)stream)->queue;
}

static struct mark *mark_of(struct event *event) {
    return &((struct cpu_event *)event)->mark;
}

static void destroy(struct device *device) {
    pool_destroy(as_cpu(device)->pool);
    free(device);
}

static uint64_t available_memory(struct device *device UNUSED) {
    return system_available_memory();
}

static void *memory_create(struct device *device UNUSED, size_t n_bytes) {
    return system_map_pages(n_bytes);
}

static void memory_destroy(struct device *device UNUSED, void *memory, size_t n_bytes) {
    system_unmap_pages(memory, n_bytes);
}

static size_t weight_bytes(struct device *device, const struct tensor *weight) {
    if (as_cpu(device)->kernels)
        return packed_bytes(weight);
    return weight->shape[0] * dtype_row_bytes(weight->type, weight->shape[1]);
}

static isotile_status weight_write(struct device *device, const struct tensor *weight,
                                   size_t first_row, size_t n_rows, const void *rows,
                                   isotile_error *err UNUSED) {
    size_t row_bytes = dtype_row_bytes(weight->type, weight->shape[1]);
    if (as_cpu(device)->kernels)
        packed_write(weight, first_row, n_rows, rows);
    else
        memcpy((char *)weight->data + first_row * row_bytes, rows, n_rows * row_bytes);
    return ISOTILE_OK;
}

static size_t workspace_bytes(struct device *device, const struct op *op) {
    return cpu_workspace_bytes(as_cpu(device)->kernels, op, device->n_threads);
}

struct launch_task {
    struct cpu_device *device;
    void *workspace;
    struct op op;
};
static_assert(sizeof(struct launch_task) <= TASK_ARGUMENT_BYTES, "an operator must fit a task");

static void run_launch(const void *argument) {
    const struct launch_task *task = argument;
    cpu_run(task->device->kernels, &task->op, task->device->pool, task->workspace);
}

static isotile_status launch(struct stream *stream, const struct op *op, void *workspace,
                             isotile_error *err UNUSED) {
    struct launch_task task = {as_cpu(stream->device), workspace, *op};
    task_queue_push(queue_of(stream), run_launch, &task, sizeof task);
    return ISOTILE_OK;
}

struct copy_task {
    void *to;
    const void *from;
    size_t n_bytes;
};

static void run_copy(const void *argument) {
    const struct copy_task *task = argument;
    memcpy(task->to, task->from, task->n_bytes);
}

static isotile_status copy(struct stream *stream, void *to, const void *from, size_t n_bytes,
                           enum copy_direction direction UNUSED, isotile_error *err UNUSED) {
    struct copy_task task = {to, from, n_bytes};
    if (n_bytes)
        task_queue_push(queue_of(stream), run_copy, &task, sizeof task);
    return ISOTILE_OK;
}

static void run_stamp(const void *argument) {
    **(double *const *)argument = clock_seconds();
}

static isotile_status stamp(struct stream *stream, double *when, isotile_error *err UNUSED) {
    task_queue_push(queue_of(stream), run_stamp, &when, sizeof when);
    return ISOTILE_OK;
}

static isotile_status stream_create(struct device *device, struct stream **out,
                                    isotile_error *err) {
    *out = NULL;
    struct cpu_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return error_no_memory(err);
    stream->base.device = device;
    isotile_status status = task_queue_create(&stream->queue, err);
    if (status == ISOTILE_OK)
        *out = &stream->base;
    else
        free(stream);
    return status;
}

static isotile_status synchronize(struct stream *stream, isotile_error *err UNUSED) {
    task_queue_wait(queue_of(stream), task_queue_ticket(queue_of(stream)));
    return ISOTILE_OK;
}

static void stream_destroy(struct stream *stream) {
    synchronize(stream, NULL);
    task_queue_release(queue_of(stream));
    free(stream);
}

static void stream_flush(struct stream *stream) {
    task_queue_flush(queue_of(stream));
}

static isotile_status event_create(struct device *device, struct event **out, isotile_error *err) {
    struct cpu_event *event = calloc(1, sizeof *event);
    if (!event)
        return error_no_memory(err);
    event->base.device = device;
    *out = &event->base;
    return ISOTILE_OK;
}

static void event_destroy(struct event *event) {
    task_queue_release(mark_of(event)->queue);
    free(event);
}

static isotile_status event_record(struct event *event, struct stream *stream,
                                   isotile_error *err UNUSED) {
    struct task_queue *queue = queue_of(stream);
    task_queue_retain(queue);
    task_queue_release(mark_of(event)->queue);
    *mark_of(event) = (struct mark){queue, task_queue_ticket(queue)};
    task_queue_flush(queue);
    return ISOTILE_OK;
}

static bool event_is_done(struct event *event) {
    const struct mark *mark = mark_of(event);
    return !mark->queue || task_queue_is_done(mark->queue, mark->ticket);
}

static isotile_status event_synchronize(struct event *event, isotile_error *err UNUSED) {
    const struct mark *mark = mark_of(event);
    if (mark->queue)
        task_queue_wait(mark->queue, mark->ticket);
    return ISOTILE_OK;
}

static void run_wait(const void *argument) {
    const struct mark *mark = argument;
    task_queue_wait(mark->queue, mark->ticket);
    task_queue_release(mark->queue);
}

static isotile_status stream_wait(struct stream *stream, struct event *event,
                                  isotile_error *err UNUSED) {
    const struct mark *mark = mark_of(event);
    if (mark->queue && mark->queue != queue_of(stream)) {
        task_queue_retain(mark->queue);
        task_queue_push(queue_of(stream), run_wait, mark, sizeof *mark);
    }
    return ISOTILE_OK;
}

static const struct device_calls cpu_calls = {
    .destroy = destroy,
    .available_memory = available_memory,
    .memory_create = memory_create,
    .memory_destroy = memory_destroy,
    .weight_bytes = weight_bytes,
    .weight_write = weight_write,
    .workspace_bytes = workspace_bytes,
    .launch = launch,
    .copy = copy,
    .stamp = stamp,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_flush = stream_flush,
    .stream_synchronize = synchronize,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .stream_wait = stream_wait,
    .event_is_done = event_is_done,
    .event_synchronize = event_synchronize,
};

isotile_status cpu_open_with(const struct cpu_kernels *kernels, size_t n_threads,
                             struct device **out, isotile_error *err) {
    *out = NULL;
    struct cpu_device *device = malloc(sizeof *device);
    if (!device)
        return error_no_memory(err);
    n_threads = n_threads ? n_threads : system_core_count();
    *device =
        (struct cpu_device){{&cpu_calls, kernels ? kernels->isa : "scalar", n_threads}, kernels};
    isotile_status status = pool_create(n_threads, &device->pool, err);
    if (status == ISOTILE_OK)
        *out = &device->base;
    else
        free(device);
    return status;
}
