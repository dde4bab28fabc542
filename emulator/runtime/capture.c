#include "capture.h"

#include "handle.h"
#include "pointer.h"

static size_t n_captures;

/* A stream whose capture binds the calling thread, or NULL. */
static const struct stream *binding_stream(void) {
    const struct stream *stream;
    for (size_t cursor = 0; n_captures > 0 && (stream = stream_next(&cursor));) {
        const struct graph *graph = stream->capture;
        if (graph && graph->mode != ACL_MODEL_RI_CAPTURE_MODE_RELAXED &&
            (graph->mode == ACL_MODEL_RI_CAPTURE_MODE_GLOBAL ||
             pthread_equal(graph->thread, pthread_self())))
            return graph->lanes[0].stream;
    }
    return NULL;
}

static aclError forbid(aclError code, const struct stream *stream, const char *call) {
    if (!stream || !stream->capture)
        return ACL_SUCCESS;
    stream->capture->status = ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED;
    return finding_error(code, "capture-sync", call,
                         "this waits, but aclmdlRICaptureBegin is capturing %s, which is now "
                         "invalid; move the call before the capture or after it",
                         stream->name);
}

aclError capture_forbid_on_thread(const char *call) {
    return forbid(ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT, binding_stream(), call);
}

aclError capture_forbid_on_stream(const struct stream *stream, const char *call) {
    return forbid(ACL_ERROR_RT_STREAM_CAPTURED, stream, call);
}

aclError capture_warn_of_memory(const char *call) {
    const struct stream *stream = binding_stream();
    if (!stream)
        return ACL_SUCCESS;
    return npu_warning(ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT, "capture-memory", call,
                       "aclmdlRICaptureBegin is capturing %s, and a replay will not repeat this "
                       "call; move it before the capture or after it",
                       stream->name);
}

aclError capture_check_valid(const struct stream *stream, const char *call) {
    if (!stream->capture)
        return finding_error(ACL_ERROR_RT_PARAM_INVALID, "capture-state", call,
                             "%s is not being captured", stream->name);
    if (stream->capture->status != ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE)
        return finding_error(ACL_ERROR_RT_STREAM_CAPTURED, "capture-state", call,
                             "an earlier error made the capture of %s invalid; it yields no graph",
                             stream->name);
    return ACL_SUCCESS;
}

static aclError add_lane(struct graph *graph, struct stream *stream, const char *call) {
    if (stream->capture || stream->update)
        return finding_error(ACL_ERROR_RT_STREAM_CAPTURED, "capture-state", call,
                             "%s is already in %s", stream->name,
                             stream->capture ? "another capture" : "a task update");
    if (graph->n_lanes == MAX_LANES)
        return finding_error(ACL_ERROR_RT_PARAM_INVALID, "capture-state", call,
                             "the emulator captures at most %d streams together", MAX_LANES);
    stream->capture = graph;
    stream->lane = graph->n_lanes++;
    graph->lanes[stream->lane].stream = stream;
    graph->lanes[stream->lane].clock.ticks[stream->lane] = 1; /* even an idle lane must rejoin */
    return ACL_SUCCESS;
}

aclError capture_follow(struct stream *stream, struct graph *graph, const struct lane_clock *clock,
                        const char *call) {
    if (stream->capture != graph)
        ACL_TRY(add_lane(graph, stream, call));
    uint32_t *ticks = graph->lanes[stream->lane].clock.ticks;
    for (size_t i = 0; i < graph->n_lanes; i++)
        if (ticks[i] < clock->ticks[i])
            ticks[i] = clock->ticks[i];
    return ACL_SUCCESS;
}

aclError aclmdlRICaptureBegin(aclrtStream handle, aclmdlRICaptureMode mode) {
    ENTER(__func__);
    struct stream *stream;
    ACL_TRY(stream_find(handle, STREAM_LAUNCH, &stream, __func__));
    if ((unsigned)mode > ACL_MODEL_RI_CAPTURE_MODE_RELAXED)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", __func__,
                             "%d is no capture mode", (int)mode);
    struct graph *graph = graph_create();
    if (!graph)
        return finding_no_memory(__func__);
    aclError code = add_lane(graph, stream, __func__);
    if (code != ACL_SUCCESS) {
        graph_destroy(graph, __func__);
        return code;
    }
    graph->origin = device_origin(stream->origin.device);
    graph->status = ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE;
    graph->mode = mode;
    graph->thread = pthread_self();
    n_captures++;
    return ACL_SUCCESS;
}

static aclError check_complete(const struct graph *graph, const char *call) {
    const struct lane *first = &graph->lanes[0];
    ACL_TRY(capture_check_valid(first->stream, call));
    for (size_t i = 0; i < graph->n_lanes; i++) {
        const struct lane *lane = &graph->lanes[i];
        if (first->clock.ticks[i] < lane->clock.ticks[i])
            return finding_error(ACL_ERROR_RT_STREAM_UNJOINED, "capture-unjoined", call,
                                 "%s joined the capture through aclrtStreamWaitEvent, but %s has "
                                 "not waited for its last work; record an event there, and wait "
                                 "for it",
                                 lane->stream->name, first->stream->name);
        if (lane->is_in_group)
            return finding_error(ACL_ERROR_RT_PARAM_INVALID, "capture-state", call,
                                 "aclmdlRICaptureTaskGrpBegin on %s has no end",
                                 lane->stream->name);
    }
    return ACL_SUCCESS;
}

aclError aclmdlRICaptureEnd(aclrtStream handle, aclmdlRI *out) {
    ENTER(__func__);
    struct stream *stream;
    ACL_TRY(pointer_check(out, sizeof *out, true, "graph", __func__));
    *out = NULL;
    ACL_TRY(stream_find(handle, STREAM_OBSERVE, &stream, __func__));
    struct graph *graph = stream->capture;
    if (!graph || stream->lane != 0)
        return finding_error(ACL_ERROR_RT_PARAM_INVALID, "capture-state", __func__,
                             "aclmdlRICaptureBegin has begun no capture on %s", stream->name);
    aclError code = check_complete(graph, __func__);
    for (size_t i = 0; i < graph->n_lanes; i++)
        graph->lanes[i].stream->capture = NULL;
    graph->status = ACL_MODEL_RI_CAPTURE_STATUS_NONE;
    n_captures--;
    if (code == ACL_SUCCESS)
        *out = graph->handle;
    else
        graph_destroy(graph, __func__);
    return code;
}

aclError aclmdlRICaptureGetInfo(aclrtStream handle, aclmdlRICaptureStatus *status,
                                aclmdlRI *graph) {
    ENTER(__func__);
    struct stream *stream;
    ACL_TRY(stream_find(handle, STREAM_OBSERVE, &stream, __func__));
    if (status) {
        ACL_TRY(POINTER_CHECK_OUTPUT(status));
        *status = stream->capture ? stream->capture->status : ACL_MODEL_RI_CAPTURE_STATUS_NONE;
    }
    if (graph) {
        ACL_TRY(POINTER_CHECK_OUTPUT(graph));
        *graph = stream->capture ? stream->capture->handle : NULL;
    }
    return ACL_SUCCESS;
}
