/* What a client does with a finished graph. */
#include "checker.h"
#include "event.h"
#include "handle.h"

static aclError find_graph(aclmdlRI handle, struct graph **graph, const char *call) {
    *graph = handle_find(HANDLE_GRAPH, handle, call);
    if (!*graph)
        return ACL_ERROR_RT_INVALID_HANDLE;
    if ((*graph)->status != ACL_MODEL_RI_CAPTURE_STATUS_NONE)
        return finding_error(ACL_ERROR_RT_STREAM_CAPTURED, "capture-state", call,
                             "the graph is still being captured; call aclmdlRICaptureEnd first");
    return device_check_origin((*graph)->origin, "the graph", call);
}

static aclError check_stream(const struct graph *graph, const struct stream *stream,
                             const char *call) {
    if (stream->capture || stream->update)
        return finding_error(ACL_ERROR_RT_STREAM_CAPTURED, "capture-state", call,
                             "%s is being captured, and a replay cannot be", stream->name);
    if (stream->origin.device != graph->origin.device)
        return finding_error(ACL_ERROR_RT_STREAM_CONTEXT, "wrong-context", call,
                             "the graph was captured on npu%d, and cannot run on %s",
                             graph->origin.device, stream->name);
    return ACL_SUCCESS;
}

static aclError follow_links(const struct graph *graph, bool is_recorded, struct stream *stream,
                             const char *call) {
    for (size_t i = 0; i < graph->n_links; i++) {
        struct event *event = handle_peek(HANDLE_EVENT, graph->links[i].event);
        if (event && graph->links[i].is_recorded == is_recorded)
            ACL_TRY(is_recorded ? event_record(event, stream, call)
                                : event_wait(event, stream, call));
    }
    return ACL_SUCCESS;
}

static aclError run_program(void *payload) {
    const struct program *program = payload;
    for (size_t i = 0; i < program->n_tasks; i++)
        task_run(program->tasks[i]);
    return ACL_SUCCESS;
}

static void release_program(void *payload) {
    program_release(payload);
}

/* Borrows the task. */
static aclError replay(aclmdlRI handle, aclrtStream stream_handle, struct task *task) {
    const char *call = task->call;
    struct graph *graph;
    struct stream *stream;
    bool must_retry;
    do {
        ACL_TRY(find_graph(handle, &graph, call));
        ACL_TRY(stream_find(stream_handle, STREAM_LAUNCH, &stream, call));
        ACL_TRY(check_stream(graph, stream, call));
        ACL_TRY(follow_links(graph, false, stream, call));
        ACL_TRY(checker_admit(graph->program->tasks, graph->program->n_tasks, stream, &must_retry,
                              call));
    } while (must_retry);
    for (size_t i = 0; i < graph->program->n_tasks; i++)
        task->is_awaited |= graph->program->tasks[i]->is_awaited;
    task->payload = program_retain(graph->program);
    task->release = release_program;
    stream_push(stream, task_retain(task));
    return follow_links(graph, true, stream, call);
}

aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream) {
    ENTER(__func__);
    struct task *task = task_create(__func__, run_program, 0, 0);
    if (!task)
        return finding_no_memory(__func__);
    aclError code = replay(graph, stream, task);
    task_release(task);
    return code;
}

aclError aclmdlRIDestroy(aclmdlRI handle) {
    ENTER(__func__);
    struct graph *graph;
    ACL_TRY(find_graph(handle, &graph, __func__));
    graph_destroy(graph, __func__);
    return ACL_SUCCESS;
}
