/* A plan's life, and its checks. arguments.c reads the descriptors. */
#include "opapi/plan.h"

#include "base/fpenv.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* No operator needs any, but clients should not get used to that. */
    WORKSPACE_BYTES = 512,
    MESSAGE_BYTES = 768
};

/* One allocation: this, the job, and then the accesses. */
struct planned {
    struct npu_work work;
    task_fn *run; /* NULL if there is nothing to write */
    struct arena arena;
    max_align_t job[];
};

void plan_begin(struct plan *plan, const char *call) {
    memset(plan, 0, offsetof(struct plan, inline_accesses));
    plan->call = call;
    plan->accesses = plan->inline_accesses;
    plan->n_reserved = PLAN_INLINE_ACCESSES;
}

static aclError run_planned(void *payload) {
    const struct planned *planned = payload;
    if (!planned->run)
        return ACL_SUCCESS;
    struct task task = {.call = planned->work.call};
    fpenv callers = fpenv_enter();
    planned->run(planned->job, &task);
    fpenv_leave(callers);
    return task_end(&task);
}

static void release_planned(void *payload) {
    struct planned *planned = payload;
    arena_free(&planned->arena);
    free(planned);
}

static void fail_for_memory(struct plan *plan) {
    plan->status = npu_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "out-of-memory", plan->call,
                             "the host has no memory for the executor");
}

static aclOpExecutor *make_executor(struct plan *plan, task_fn *run, const void *job,
                                    size_t job_bytes) {
    size_t accesses_at = round_up(job_bytes, sizeof(int64_t));
    size_t accesses_bytes = plan->n_accesses * sizeof *plan->accesses;
    struct planned *planned = malloc(sizeof *planned + accesses_at + accesses_bytes);
    if (!planned)
        return NULL;
    memcpy(planned->job, job, job_bytes);
    planned->work = (struct npu_work){
        .call = plan->call,
        .accesses = memcpy((char *)planned->job + accesses_at, plan->accesses, accesses_bytes),
        .n_accesses = plan->n_accesses,
        .n_needed_bytes = WORKSPACE_BYTES,
        .run = run_planned,
        .release = release_planned,
        .payload = planned,
    };
    planned->run = NULL;
    for (size_t i = 0; i < plan->n_accesses; i++)
        if (plan->accesses[i].is_written)
            planned->run = run;
    planned->arena = plan->arena;
    plan->arena = (struct arena){0};
    return npu_executor_create(&planned->work);
}

aclnnStatus plan_finish(struct plan *plan, task_fn *run, const void *job, size_t job_bytes,
                        uint64_t *workspace_bytes, aclOpExecutor **executor) {
    if (plan_ok(plan) && (!workspace_bytes || !executor))
        plan->status = npu_error(ACLNN_ERR_PARAM_NULLPTR, "parameter", plan->call, "%s is NULL",
                                 executor ? "workspaceSize" : "executor");
    bool takes_size = plan_host_pointer(plan, "workspaceSize", workspace_bytes);
    bool takes_executor = plan_host_pointer(plan, "executor", executor);
    aclOpExecutor *made = plan_ok(plan) ? make_executor(plan, run, job, job_bytes) : NULL;
    if (plan_ok(plan) && !made)
        fail_for_memory(plan);
    if (takes_size)
        *workspace_bytes = made ? WORKSPACE_BYTES : 0;
    if (takes_executor)
        *executor = made;
    arena_free(&plan->arena);
    return plan->status;
}

void *plan_array(struct plan *plan, size_t n_items, size_t item_bytes) {
    if (!plan_ok(plan))
        return NULL;
    void *array = arena_array(&plan->arena, max_size(n_items, 1), item_bytes);
    if (!array)
        fail_for_memory(plan);
    return array;
}

bool plan_fail(struct plan *plan, const char *rule, const char *format, ...) {
    if (!plan_ok(plan))
        return false;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    plan->status = npu_error(ACLNN_ERR_PARAM_INVALID, rule, plan->call, "%s", message);
    return false;
}

const char *shape_text(char *text, int rank, const int64_t *shape) {
    int length = snprintf(text, SHAPE_TEXT_BYTES, "[");
    for (int i = 0; i < rank; i++)
        length += snprintf(text + length, (size_t)(SHAPE_TEXT_BYTES - length), "%s%" PRId64,
                           i ? ", " : "", shape[i]);
    snprintf(text + length, (size_t)(SHAPE_TEXT_BYTES - length), "]");
    return text;
}

bool plan_host_pointer(struct plan *plan, const char *name, const void *pointer) {
    aclError code = npu_check_host(ACLNN_ERR_PARAM_INVALID, pointer, name, plan->call);
    if (plan_ok(plan))
        plan->status = code;
    return pointer && code == ACL_SUCCESS;
}

bool plan_type(struct plan *plan, const char *name, aclDataType type, type_set types) {
    if (!plan_ok(plan) || type_is(type, types))
        return plan_ok(plan);
    char wanted[MESSAGE_BYTES] = "";
    size_t length = 0;
    for (int i = 0; i < TYPE_LIMIT; i++)
        if (type_is(i, types))
            length += (size_t)snprintf(wanted + length, sizeof wanted - length, "%s%s",
                                       !length           ? ""
                                       : types >> i == 1 ? " or "
                                                         : ", ",
                                       type_name(i));
    return plan_fail(plan, "type", "%s is %s (%d), but must be %s", name, type_name(type), type,
                     wanted);
}

bool plan_rank(struct plan *plan, const char *name, const struct view *view, int lowest,
               int highest) {
    if (lowest == highest)
        return PLAN_CHECK(plan, view->rank == lowest, "shape",
                          "%s has shape %s, but must have rank %d", name, VIEW_TEXT(view), lowest);
    return PLAN_CHECK(plan, view->rank >= lowest && view->rank <= highest, "shape",
                      "%s has shape %s, but must have a rank from %d to %d", name, VIEW_TEXT(view),
                      lowest, highest);
}

bool plan_shape(struct plan *plan, const char *name, const struct view *view, int rank,
                const int64_t *shape) {
    return PLAN_CHECK(plan, view_has_shape(view, rank, shape), "shape",
                      "%s has shape %s, but must have %s", name, VIEW_TEXT(view),
                      SHAPE_TEXT(rank, shape));
}

bool plan_broadcast(struct plan *plan, const char *name, struct view *view, int rank,
                    const int64_t *shape) {
    return PLAN_CHECK(plan, view_broadcast(view, rank, shape), "shape",
                      "%s has shape %s, which does not broadcast to %s", name, VIEW_TEXT(view),
                      SHAPE_TEXT(rank, shape));
}

int plan_axis(struct plan *plan, const char *name, int64_t dim, int rank) {
    int n_axes = rank ? rank : 1;
    if (!PLAN_CHECK(plan, dim >= -n_axes && dim < n_axes, "parameter",
                    "%s is %" PRId64 ", but must be from %d to %d for a tensor of rank %d", name,
                    dim, -n_axes, n_axes - 1, rank))
        return 0;
    return (int)(dim < 0 ? dim + n_axes : dim);
}
