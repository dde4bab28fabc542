/* Graphs that the client captures. */
#include "eager/state.h"

#include <stdlib.h>

/* The caller holds the device's lock, so the allocator is made beforehand. */
static struct pool_of_graphs *join_pool(struct eager_device *device,
                                        struct pool_of_graphs **spare) {
    struct pool_of_graphs *pool = device->pools;
    while (pool && pool->number != (*spare)->number)
        pool = pool->next;
    if (!pool) {
        pool = *spare;
        *spare = NULL;
        pool->next = device->pools;
        device->pools = pool;
    }
    pool->n_users++;
    return pool;
}

static isotile_status claim_device(struct eager_graph *graph, uint64_t number, isotile_error *err) {
    struct eager_device *device = graph->device;
    struct pool_of_graphs *spare = calloc(1, sizeof *spare);
    if (!spare || allocator_create(&device->base, &spare->allocator, err) != ISOTILE_OK) {
        free(spare);
        return error_no_memory(err);
    }
    spare->number = number;
    allocator_hold(spare->allocator, true);
    pthread_mutex_lock(&device->lock);
    if (!device->capture) {
        device->capture = graph;
        graph->pool = join_pool(device, &spare);
    }
    pthread_mutex_unlock(&device->lock);
    if (spare)
        allocator_destroy(spare->allocator);
    free(spare);
    if (!graph->pool)
        return error_set(err, ISOTILE_ERR_DEVICE,
                         "npu:%d is capturing another graph; end that first", device->index);
    allocator_hold(device->allocator, true);
    return ISOTILE_OK;
}

static void release_device(struct eager_graph *graph) {
    struct eager_device *device = graph->device;
    pthread_mutex_lock(&device->lock);
    for (size_t id = 0; id < EAGER_STREAMS; id++)
        if (device->streams[id])
            device->streams[id]->capture = NULL;
    device->capture = NULL;
    pthread_mutex_unlock(&device->lock);
    allocator_hold(device->allocator, false);
    memory_release_deferred(graph->deferred);
    graph->deferred = NULL;
}

static isotile_status begin(struct eager_graph *graph, uint64_t pool, isotile_error *err) {
    if (!(graph->workspaces = calloc(EAGER_STREAMS, sizeof *graph->workspaces)))
        return error_no_memory(err);
    TRY(tasks_drain(graph->device, err));
    TRY(claim_device(graph, pool, err));
    /* The relaxed mode lets the pool grow, and other threads wait for their own streams. */
    isotile_status status = ACL_CALL(err, aclmdlRICaptureBegin, graph->stream->handle,
                                     ACL_MODEL_RI_CAPTURE_MODE_RELAXED);
    if (status == ISOTILE_OK)
        graph->stream->capture = graph;
    else
        release_device(graph);
    return status;
}

isotile_status eager_capture_begin(struct eager_stream *stream, uint64_t pool,
                                   struct eager_graph **out, isotile_error *err) {
    TRY(stream_check_live("a capture", err));
    if (!eager_runtime.cann.has_graphs)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "this release of CANN cannot capture graphs; install a newer one");
    struct eager_graph *graph = calloc(1, sizeof *graph);
    if (!graph)
        return error_no_memory(err);
    *graph = (struct eager_graph){stream->device, .stream = stream};
    isotile_status status = begin(graph, pool, err);
    if (status == ISOTILE_OK)
        *out = graph;
    else
        graphs_free(graph);
    return status;
}

isotile_status eager_capture_end(struct eager_graph *graph, isotile_error *err) {
    if (graph->has_run || graph->stream->capture != graph)
        return error_set(err, ISOTILE_ERR_INVALID, "this graph is not being captured");
    isotile_status launched = tasks_drain(graph->device, err);
    isotile_status ended =
        ACL_CALL(launched ? NULL : err, aclmdlRICaptureEnd, graph->stream->handle, &graph->handle);
    release_device(graph);
    if (ended == ISOTILE_OK && launched != ISOTILE_OK)
        eager_runtime.cann.aclmdlRIDestroy(graph->handle);
    if (launched || ended)
        graph->handle = NULL;
    return launched ? launched : ended;
}

static isotile_status replay_task(const struct task_context *context, void *handle,
                                  isotile_error *err) {
    device_count(context->stream->device, EAGER_LAUNCHES, 1);
    device_count(context->stream->device, EAGER_REPLAYS, 1);
    return ACL_CALL(err, aclmdlRIExecuteAsync, handle, context->stream->handle);
}

isotile_status graphs_replay_now(const struct task_context *context,
                                 const struct eager_graph *graph, isotile_error *err) {
    return replay_task(context, graph->handle, err);
}

isotile_status eager_graph_replay(struct eager_graph *graph, struct eager_stream *stream,
                                  isotile_error *err) {
    TRY(eager_check_may_wait(stream, "a replay", err));
    if (!graph->handle)
        return error_set(err, ISOTILE_ERR_INVALID, "this graph has no finished capture to replay");
    graph->stream = !graph->has_run || graph->stream == stream ? stream : NULL;
    graph->has_run = true;
    return tasks_submit(stream, (struct task){"NPUGraph.replay", replay_task, graph->handle, true},
                        err);
}

void eager_graph_destroy(struct eager_graph *graph) {
    if (!graph || eager_is_forked())
        return;
    if (graph->stream && graph->stream->capture == graph)
        eager_capture_end(graph, NULL);
    pthread_mutex_lock(&graph->device->lock);
    graph->next_retired = graph->device->retired;
    graph->device->retired = graph;
    pthread_mutex_unlock(&graph->device->lock);
}

struct eager_graph *graphs_take_retired(struct eager_device *device,
                                        const struct eager_stream *stream) {
    struct eager_graph *taken = NULL;
    pthread_mutex_lock(&device->lock);
    for (struct eager_graph **link = &device->retired, *graph; (graph = *link);)
        if (!stream || graph->stream == stream) {
            *link = graph->next_retired;
            graph->next_retired = taken;
            taken = graph;
        } else {
            link = &graph->next_retired;
        }
    pthread_mutex_unlock(&device->lock);
    return taken;
}

void graphs_free(struct eager_graph *list) {
    while (list) {
        struct eager_graph *graph = list;
        list = graph->next_retired;
        device_enter(graph->device, NULL);
        if (graph->handle)
            eager_runtime.cann.aclmdlRIDestroy(graph->handle);
        for (size_t id = 0; graph->workspaces && id < EAGER_STREAMS; id++)
            workspace_free(graph->device, &graph->workspaces[id]);
        if (graph->pool)
            graph->pool->n_users--;
        free(graph->workspaces);
        free(graph);
    }
}
