#include "nnopbase/executor.h"

#include "nnopbase/handles.h"

#include <string.h>

aclOpExecutor *npu_executor_create(struct npu_work *work) {
    aclOpExecutor *executor = npu_handle_create(HANDLE_EXECUTOR, work);
    if (!executor)
        work->release(work->payload);
    return executor;
}

static bool is_first_phase_of(const char *first, const char *call) {
    size_t length = strlen(call);
    return !strncmp(first, call, length) && !strcmp(first + length, "GetWorkspaceSize");
}

static aclnnStatus refuse_spent(const char *call) {
    return npu_error(ACLNN_ERR_PARAM_INVALID, "executor", call,
                     "the executor was already launched or destroyed, or is not an executor; each "
                     "launch needs its own call of GetWorkspaceSize");
}

aclnnStatus npu_executor_launch(const char *call, void *workspace, uint64_t workspace_bytes,
                                aclOpExecutor *executor, aclrtStream stream) {
    if (!executor)
        return npu_error(ACLNN_ERR_PARAM_NULLPTR, "executor", call,
                         "the executor is NULL; get one from %sGetWorkspaceSize", call);
    struct npu_work *planned = npu_handle_find(HANDLE_EXECUTOR, executor);
    if (planned && !is_first_phase_of(planned->call, call))
        return npu_error(ACLNN_ERR_PARAM_INVALID, "executor", call,
                         "the executor is from %s, not from %sGetWorkspaceSize", planned->call,
                         call);
    if (!planned || !npu_handle_remove(HANDLE_EXECUTOR, executor))
        return refuse_spent(call);

    planned->call = call;
    struct npu_work work = *planned; /* which the stream may release before npu_enqueue returns */
    work.workspace = workspace;
    work.workspace_bytes = workspace_bytes;
    return npu_enqueue(stream, &work);
}

void npu_executor_waive_workspace(aclOpExecutor *executor) {
    struct npu_work *planned = npu_handle_find(HANDLE_EXECUTOR, executor);
    if (planned)
        planned->n_needed_bytes = 0;
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor) {
    struct npu_work *work = npu_handle_remove(HANDLE_EXECUTOR, executor);
    if (work)
        work->release(work->payload);
    return work || !executor ? ACLNN_SUCCESS : refuse_spent(__func__);
}
