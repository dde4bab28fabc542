#include "task.h"

#include "timeline.h"

#include <stdlib.h>
#include <string.h>

enum {
    SCRIBBLE = 0xa5
};

static void dispose(struct chore *chore) {
    struct task *task = (struct task *)chore;
    if (task->release)
        task->release(task->payload);
    free(task);
}

struct task *task_create(const char *call, aclError (*run)(void *payload), size_t max_operands,
                         size_t n_payload_bytes) {
    size_t n_head_bytes = sizeof(struct task) + max_operands * sizeof(struct operand), n_bytes;
    struct task *task =
        checked_add(n_head_bytes, n_payload_bytes, &n_bytes) ? malloc(n_bytes) : NULL;
    if (task)
        *task = (struct task){.disposal.run = dispose,
                              .n_references = 1,
                              .call = call,
                              .run = run,
                              .payload = (char *)task + n_head_bytes,
                              .device = ON_HOST};
    return task;
}

struct operand *task_add_operand(struct task *task, const char *name, const void *address,
                                 enum operand_role role, bool is_written) {
    struct operand *operand = &task->operands[task->n_operands++];
    memset(operand, 0, offsetof(struct operand, footprint));
    operand->name = name;
    operand->address = address;
    operand->role = role;
    operand->is_written = is_written;
    return operand;
}

struct task *task_retain(struct task *task) {
    atomic_fetch_add_explicit(&task->n_references, 1, memory_order_relaxed);
    return task;
}

void task_release(struct task *task) {
    if (task && atomic_fetch_sub(&task->n_references, 1) == 1)
        lock_run_outside(&task->disposal);
}

void task_run(const struct task *task) {
    double start = timeline_begin();
    if (task->scribbled)
        memset(task->scribbled, SCRIBBLE, task->n_scribbled_bytes);
    aclError code = task->run(task->payload);
    if (code != ACL_SUCCESS)
        finding_note_failure(code, task->call);
    timeline_end(start, task->call);
}
