/* operator: what the files of general operators share. */
#pragma once

#include "aclnnop/isotile_general.h"
#include "opapi/map.h"

#include <inttypes.h>

/* Defines the second phase, and opens the first. FINISH ends that, for a `struct plan plan`. */
#define OPERATOR(name, ...)                                                                        \
    DEFINE_LAUNCH(name)                                                                            \
    aclnnStatus aclnn##name##GetWorkspaceSize(__VA_ARGS__, uint64_t *workspaceSize,                \
                                              aclOpExecutor **executor)

/* What every first phase has, to hand to a planner that several operators share. */
struct phase {
    const char *call;
    uint64_t *workspace_bytes;
    aclOpExecutor **executor;
};

#define PHASE ((struct phase){__func__, workspaceSize, executor})
#define FINISH(phase, run, job)                                                                    \
    plan_finish(&plan, run, &(job), sizeof(job), (phase).workspace_bytes, (phase).executor)

/* An output that must have this type and shape. */
static inline struct view operator_output(struct plan *plan, const char *name,
                                          const aclTensor *tensor, type_set types,
                                          const struct view *like) {
    struct view view = plan_output(plan, name, tensor, types);
    plan_shape(plan, name, &view, like->rank, like->shape);
    return view;
}

static inline type_set operator_type_of(const struct view *view) {
    return (type_set)1 << view->type;
}

/* Gives a tensor of rank 0 the one axis that plan_axis counts. */
static inline void operator_ensure_axis(struct view *view) {
    if (!view->rank)
        view_insert_axis(view, 0, 1, 0);
}

/* The cost of a row for task_spread, which must not spread the writing of a view that repeats. */
static inline int64_t operator_row_cost(const struct view *out, int64_t cost) {
    return view_may_repeat(out) ? 0 : cost;
}

static inline void operator_check_approximate(struct plan *plan, int64_t approximate) {
    PLAN_CHECK(plan, approximate == 0 || approximate == 1, "parameter",
               "approximate is %" PRId64 ", but must be 0 for erf or 1 for tanh", approximate);
}

/* A bit for each axis that `dims` names. None may be named twice. */
static inline unsigned operator_axis_set(struct plan *plan, struct int_array dims, int rank) {
    unsigned set = 0;
    for (size_t i = 0; i < dims.n; i++) {
        int axis = plan_axis(plan, "a value of dims", dims.values[i], rank);
        PLAN_CHECK(plan, !(set >> axis & 1), "parameter", "dims names axis %d twice", axis);
        set |= 1u << axis;
    }
    return set;
}
