#include "update.h"

#include "base/buf.h"
#include "capture.h"
#include "checker.h"
#include "handle.h"
#include "pointer.h"

#include <stdlib.h>
#include <string.h>

struct update {
    aclrtTaskGrp group;
    struct task **tasks;
    size_t n_tasks, capacity;
};

static aclError find_lane(aclrtStream handle, bool is_in_group, struct stream **stream,
                          const char *call) {
    ACL_TRY(stream_find(handle, STREAM_OBSERVE, stream, call));
    ACL_TRY(capture_check_valid(*stream, call));
    if ((*stream)->capture->lanes[(*stream)->lane].is_in_group != is_in_group)
        return finding_error(ACL_ERROR_RT_PARAM_INVALID, "capture-state", call,
                             "%s is %s a task group", (*stream)->name,
                             is_in_group ? "not in" : "already in");
    return ACL_SUCCESS;
}

aclError aclmdlRICaptureTaskGrpBegin(aclrtStream handle) {
    ENTER(__func__);
    struct stream *stream;
    ACL_TRY(find_lane(handle, false, &stream, __func__));
    struct lane *lane = &stream->capture->lanes[stream->lane];
    lane->is_in_group = true;
    lane->group_start = stream->capture->program->n_tasks;
    return ACL_SUCCESS;
}

aclError aclmdlRICaptureTaskGrpEnd(aclrtStream handle, aclrtTaskGrp *out) {
    ENTER(__func__);
    struct stream *stream;
    ACL_TRY(pointer_check(out, sizeof *out, true, "group", __func__));
    ACL_TRY(find_lane(handle, true, &stream, __func__));
    struct group *group = malloc(sizeof *group);
    *out = group ? handle_create(HANDLE_GROUP, group) : NULL;
    if (!*out) {
        free(group);
        return finding_no_memory(__func__);
    }
    struct graph *graph = stream->capture;
    struct lane *lane = &graph->lanes[stream->lane];
    *group = (struct group){*out, graph, stream->lane, lane->group_start, graph->program->n_tasks};
    lane->is_in_group = false;
    return ACL_SUCCESS;
}

aclError aclmdlRICaptureTaskUpdateBegin(aclrtStream handle, aclrtTaskGrp group_handle) {
    ENTER(__func__);
    struct stream *stream;
    ACL_TRY(stream_find(handle, STREAM_LAUNCH, &stream, __func__));
    const struct group *group = handle_find(HANDLE_GROUP, group_handle, __func__);
    if (!group)
        return ACL_ERROR_RT_INVALID_HANDLE;
    if (stream->capture || stream->update)
        return finding_error(ACL_ERROR_RT_STREAM_CAPTURED, "capture-state", __func__,
                             "%s is already in a capture or a task update", stream->name);
    if (group->graph->status != ACL_MODEL_RI_CAPTURE_STATUS_NONE)
        return finding_error(ACL_ERROR_RT_STREAM_CAPTURED, "capture-state", __func__,
                             "the group's graph is still being captured");
    stream->update = calloc(1, sizeof *stream->update);
    if (!stream->update)
        return finding_no_memory(__func__);
    stream->update->group = group_handle;
    return ACL_SUCCESS;
}

aclError update_collect(struct update *update, struct task *task) {
    if (!ARRAY_RESERVE(update->tasks, update->capacity, update->n_tasks + 1))
        return finding_no_memory(task->call);
    task->is_captured = true;
    update->tasks[update->n_tasks++] = task_retain(task);
    return ACL_SUCCESS;
}

/* The index of the group's first task from `index` on, or the group's end. */
static size_t next_member(const struct group *group, size_t index) {
    while (index < group->end && group->graph->nodes[index].lane != group->lane)
        index++;
    return index;
}

static aclError check_update(const struct update *update, const struct group *group,
                             const char *call) {
    struct task *const *captured = group->graph->program->tasks;
    size_t index = next_member(group, group->start);
    for (size_t i = 0; i < update->n_tasks || index < group->end; i++) {
        const char *old_call = index < group->end ? captured[index]->call : "missing";
        const char *new_call = i < update->n_tasks ? update->tasks[i]->call : "missing";
        if (strcmp(old_call, new_call) != 0)
            return finding_error(ACL_ERROR_RT_PARAM_INVALID, "task-update", call,
                                 "call %zu is %s in the group but %s in the update; repeat the "
                                 "same calls",
                                 i + 1, old_call, new_call);
        update->tasks[i]->device = captured[index]->device;
        ACL_TRY(checker_locate(update->tasks[i], call));
        ACL_TRY(graph_check_races(group->graph, index, update->tasks[i], call));
        index = next_member(group, index + 1);
    }
    return ACL_SUCCESS;
}

/* Leaves the update with the tasks that were replaced. */
static aclError apply(struct update *update, const char *call) {
    const struct group *group = handle_find(HANDLE_GROUP, update->group, call);
    if (!group)
        return ACL_ERROR_RT_INVALID_HANDLE;
    ACL_TRY(check_update(update, group, call));
    ACL_TRY(graph_unshare(group->graph, call));
    struct task **tasks = group->graph->program->tasks;
    for (size_t i = 0, index = group->start; i < update->n_tasks; i++, index++) {
        index = next_member(group, index);
        struct task *replaced = tasks[index];
        tasks[index] = update->tasks[i];
        update->tasks[i] = replaced;
    }
    return ACL_SUCCESS;
}

aclError aclmdlRICaptureTaskUpdateEnd(aclrtStream handle) {
    ENTER(__func__);
    struct stream *stream;
    ACL_TRY(stream_find(handle, STREAM_OBSERVE, &stream, __func__));
    struct update *update = stream->update;
    if (!update)
        return finding_error(ACL_ERROR_RT_PARAM_INVALID, "capture-state", __func__,
                             "aclmdlRICaptureTaskUpdateBegin has begun no update on %s",
                             stream->name);
    stream->update = NULL;
    aclError code = apply(update, __func__);
    for (size_t i = 0; i < update->n_tasks; i++)
        task_release(update->tasks[i]);
    free(update->tasks);
    free(update);
    return code;
}
