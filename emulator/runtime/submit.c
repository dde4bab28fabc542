#include "submit.h"

#include "base/buf.h"
#include "capture.h"
#include "checker.h"
#include "settings.h"
#include "update.h"

#include <inttypes.h>

/* The workspace is the last operand. */
static aclError prepare_workspace(struct task *task) {
    const struct operand *workspace = task->operands + task->n_operands;
    if (task->n_operands == 0 || (--workspace)->role != OPERAND_WORKSPACE ||
        !settings_is_checking())
        return ACL_SUCCESS;
    ACL_TRY(checker_locate(task, task->call));
    for (const struct operand *operand = task->operands; operand < workspace; operand++)
        if (footprint_overlaps(&workspace->footprint, &operand->footprint))
            return npu_warning(ACL_ERROR_RT_PARAM_INVALID, "workspace-overlap", task->call,
                               "the workspace overlaps `%s` in %s; give it memory of its own",
                               operand->name, block_name(operand->block).text);
    if (settings_is_strict()) {
        task->scribbled = npu_host_address(workspace->address);
        task->n_scribbled_bytes = (size_t)workspace->footprint.run / 8;
    }
    return ACL_SUCCESS;
}

static aclError record(struct stream *stream, struct task *task) {
    ACL_TRY(checker_locate(task, task->call));
    if (stream->update)
        return update_collect(stream->update, task);
    ACL_TRY(capture_check_valid(stream, task->call));
    return graph_append(stream->capture, stream->lane, task);
}

/* Sets `*target` if the task is to be queued. */
static aclError route(aclrtStream handle, enum stream_use use, struct task *task,
                      struct stream **target) {
    struct stream *stream;
    bool must_retry;
    do {
        ACL_TRY(stream_find(handle, use, &stream, task->call));
        task->device = stream->origin.device;
        ACL_TRY(prepare_workspace(task));
        if (stream->capture || stream->update)
            return record(stream, task);
        ACL_TRY(checker_admit(&task, 1, stream, &must_retry, task->call));
    } while (must_retry);
    *target = stream;
    return ACL_SUCCESS;
}

aclError submit_task(aclrtStream handle, enum stream_use use, struct task *task) {
    struct stream *stream = NULL;
    aclError code = route(handle, use, task, &stream);
    if (stream)
        stream_push(stream, task);
    else
        task_release(task);
    return code;
}

static aclError warn_of_broadcast(const struct npu_access *access, const char *call) {
    for (size_t i = 0; i < access->rank; i++)
        if (access->shape[i] > 1 && access->strides[i] == 0)
            return npu_warning(ACL_ERROR_RT_PARAM_INVALID, "output-overlap", call,
                               "`%s` is written, but its axis %zu has length %" PRId64
                               " and stride 0; give each element a place of its own",
                               access->name, i, access->shape[i]);
    return ACL_SUCCESS;
}

static aclError add_accesses(struct task *task, const struct npu_work *work) {
    for (size_t i = 0; i < work->n_accesses; i++) {
        const struct npu_access *access = &work->accesses[i];
        struct operand *operand = task_add_operand(task, access->name, access->address,
                                                   OPERAND_TENSOR, access->is_written);
        operand->is_labelled_nz = access->is_labelled_nz;
        if (!footprint_of_access(&operand->footprint, access))
            return finding_error(ACL_ERROR_RT_PARAM_INVALID, "out-of-range", work->call,
                                 "the view of `%s` at %p reaches outside any memory", access->name,
                                 access->address);
        if (operand->footprint.run == 0)
            task->n_operands--;
        else if (access->is_written)
            ACL_TRY(warn_of_broadcast(access, work->call));
    }
    return ACL_SUCCESS;
}

static aclError add_workspace(struct task *task, const struct npu_work *work) {
    if (work->n_needed_bytes == 0)
        return ACL_SUCCESS;
    struct operand *operand =
        task_add_operand(task, "workspace", work->workspace, OPERAND_WORKSPACE, true);
    if (!work->workspace || work->workspace_bytes < work->n_needed_bytes ||
        !footprint_of_bytes(&operand->footprint, work->workspace, work->n_needed_bytes))
        return finding_error(
            ACL_ERROR_RT_PARAM_INVALID, "workspace", work->call,
            "%sGetWorkspaceSize asked for %" PRIu64
            " bytes of device memory, but the workspace is %" PRIu64 " bytes at %p",
            work->call, work->n_needed_bytes, work->workspace_bytes, work->workspace);
    return ACL_SUCCESS;
}

aclError npu_enqueue(aclrtStream stream, const struct npu_work *work) {
    struct task *task = task_create(work->call, work->run, work->n_accesses + 1, 0);
    if (!task) {
        if (work->release)
            work->release(work->payload);
        return finding_no_memory(work->call);
    }
    task->payload = work->payload;
    task->release = work->release;
    task->is_awaited = str_starts_with(work->call, "Hccl");
    aclError code = npu_check_process(work->call);
    if (code == ACL_SUCCESS)
        code = add_accesses(task, work);
    if (code == ACL_SUCCESS)
        code = add_workspace(task, work);
    if (code != ACL_SUCCESS) {
        task_release(task);
        return code;
    }
    lock_take();
    code = submit_task(stream, STREAM_LAUNCH, task);
    lock_drop();
    return code;
}
