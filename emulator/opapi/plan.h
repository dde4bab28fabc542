/* plan: the first phase of an operator, which checks arguments and makes an executor.
 *
 *     struct plan plan;
 *     plan_begin(&plan, __func__);
 *     struct job job = {.x = plan_input(&plan, "self", self, TYPES_FLOAT)};
 *     job.out = plan_output(&plan, "out", out, TYPES_FLOAT);
 *     plan_shape(&plan, "out", &job.out, job.x.rank, job.x.shape);
 *     return plan_finish(&plan, run, &job, sizeof job, workspaceSize, executor);
 *
 * The first failure is reported and sticks. Later calls report nothing and return harmless values,
 * such as a view of rank 0, so a planner asks plan_ok only before arithmetic that needs its checks.
 * Every plan must reach plan_finish. Names are static. One thread uses a plan. */
#pragma once

#include "aclnn/aclnn_base.h"
#include "base/arena.h"
#include "nnopbase/executor.h"
#include "opapi/task.h"

enum {
    PLAN_INLINE_ACCESSES = 8
};

/* No tensor has more elements or spans more, even leaving out its axes of length 0. */
#define PLAN_MAX_ELEMENTS ((int64_t)1 << 46)

struct plan {
    const char *call;
    aclnnStatus status;
    struct arena arena;
    struct npu_access *accesses; /* one for each tensor so far that is not empty */
    size_t n_accesses, n_reserved;
    struct npu_access inline_accesses[PLAN_INLINE_ACCESSES];
};

struct scalar {
    aclDataType type;
    double real;
    int64_t whole; /* converted as view_load does */
};

/* The values live as long as the job. */
struct int_array {
    const int64_t *values;
    size_t n;
};

struct view_list {
    struct view *views;
    size_t n;
};

/* `call` is the name of the first phase. */
void plan_begin(struct plan *plan, const char *call);

/* Copies the job into an executor. `run` is skipped if every tensor that it writes is empty. */
aclnnStatus plan_finish(struct plan *plan, task_fn *run, const void *job, size_t job_bytes,
                        uint64_t *workspace_bytes, aclOpExecutor **executor);

/* Defines an operator's second phase. */
#define DEFINE_LAUNCH(name)                                                                        \
    aclnnStatus aclnn##name(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor,      \
                            aclrtStream stream) {                                                  \
        return npu_executor_launch(__func__, workspace, workspaceSize, executor, stream);          \
    }

/* ---- Arguments. NULL fails, except in plan_optional_*, whose view is then not `is_given`. ---- */

/* A tensor that is both read and written is an output. An axis of length 1 gets stride 0. */
struct view plan_input(struct plan *plan, const char *name, const aclTensor *tensor,
                       type_set types);
struct view plan_output(struct plan *plan, const char *name, const aclTensor *tensor,
                        type_set types);
struct view plan_optional_input(struct plan *plan, const char *name, const aclTensor *tensor,
                                type_set types);
struct view plan_optional_output(struct plan *plan, const char *name, const aclTensor *tensor,
                                 type_set types);
struct view_list plan_inputs(struct plan *plan, const char *name, const aclTensorList *list,
                             type_set types);
struct scalar plan_scalar(struct plan *plan, const char *name, const aclScalar *scalar);
struct int_array plan_ints(struct plan *plan, const char *name, const aclIntArray *array);

/* Zeroed memory that lives as long as the job, or NULL once the plan has failed. */
void *plan_array(struct plan *plan, size_t n_items, size_t item_bytes);

/* ---- Checks. Those that return bool return plan_ok, unless they say otherwise. ---- */

static inline bool plan_ok(const struct plan *plan) {
    return plan->status == ACLNN_SUCCESS;
}

/* Fails with ACLNN_ERR_PARAM_INVALID. The rule is "shape", "type" or "parameter". Returns false. */
bool plan_fail(struct plan *plan, const char *rule, const char *format, ...) PRINTF_LIKE(3, 4);

/* The message's arguments are evaluated only on failure. */
#define PLAN_CHECK(plan, condition, rule, ...)                                                     \
    plan_outcome(plan_ok(plan) && ((condition) || plan_fail(plan, rule, __VA_ARGS__)))

/* Lets a check stand as a statement, without a warning about its unused value. */
static inline bool plan_outcome(bool is_ok) {
    return is_ok;
}

/* Whether the host may follow the pointer, which NULL is not, though it fails nothing. This answers
 * also after a failure. */
bool plan_host_pointer(struct plan *plan, const char *name, const void *pointer);

bool plan_type(struct plan *plan, const char *name, aclDataType type, type_set types);
bool plan_rank(struct plan *plan, const char *name, const struct view *view, int lowest,
               int highest);
bool plan_shape(struct plan *plan, const char *name, const struct view *view, int rank,
                const int64_t *shape);

/* Stretches the view to the shape. */
bool plan_broadcast(struct plan *plan, const char *name, struct view *view, int rank,
                    const int64_t *shape);

/* The axis that `dim` names, or 0 on failure. A tensor of rank 0 counts as having one axis. */
int plan_axis(struct plan *plan, const char *name, int64_t dim, int rank);

/* "[2, 3]", for a message. It lives to the end of the enclosing block. */
#define SHAPE_TEXT(rank, shape) shape_text((char[SHAPE_TEXT_BYTES]){0}, rank, shape)
#define VIEW_TEXT(view) SHAPE_TEXT((view)->rank, (view)->shape)

enum {
    SHAPE_TEXT_BYTES = NPU_MAX_RANK * 22 + 3
};

const char *shape_text(char *text, int rank, const int64_t *shape);
