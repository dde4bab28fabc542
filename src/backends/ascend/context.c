/* Borrows a thread's current context for the length of a call. */
#include "backends/ascend/npu.h"

/* ACL cannot take a context away again, so one of ours stays on a thread that had none. It is not
 * put back like an application's, since another thread may be closing its device. */
static _Thread_local aclrtContext left_behind;

struct npu_entry npu_enter(const struct npu *npu) {
    aclrtContext current;
    if (npu->cann.aclrtGetCurrentContext(&current) != ACL_SUCCESS)
        current = NULL;
    if (npu->context && current != npu->context)
        npu->cann.aclrtSetCurrentContext(npu->context);
    bool is_ours = current == npu->context || current == left_behind;
    return (struct npu_entry){npu, is_ours ? NULL : current};
}

void npu_leave(const struct npu_entry *entry) {
    left_behind = entry->theirs ? NULL : entry->npu->context;
    if (entry->theirs)
        entry->npu->cann.aclrtSetCurrentContext(entry->theirs);
}
