/* The operators that reduce axes to their largest or smallest value, or truth. A NaN wins. */
#include "opapi/general/rows.h"

/* Runs a macro with the C type of the job's arrays. */
#define BY_DOMAIN(reduce)                                                                          \
    do {                                                                                           \
        if (job->x_type == ACL_FLOAT)                                                              \
            reduce(float);                                                                         \
        else if (job->x_type == ACL_DOUBLE)                                                        \
            reduce(double);                                                                        \
        else if (job->x_type == ACL_INT32)                                                         \
            reduce(int32_t);                                                                       \
        else                                                                                       \
            reduce(int64_t);                                                                       \
    } while (false)

#define EXTREME(T)                                                                                 \
    do {                                                                                           \
        T best = *(const T *)x;                                                                    \
        for (size_t i = 1; i < n; i++) {                                                           \
            T value = ((const T *)x)[i];                                                           \
            if (value != value || (job->is_descending ? value > best : value < best))              \
                best = value;                                                                      \
        }                                                                                          \
        *(T *)out = best;                                                                          \
    } while (false)

/* Any is settled by the first true element, and All by the first false one. */
#define TRUTH(T)                                                                                   \
    do {                                                                                           \
        size_t i = 0;                                                                              \
        while (i < n && (((const T *)x)[i] != 0) != job->is_descending)                            \
            i++;                                                                                   \
        *(int32_t *)out = (i < n) == job->is_descending;                                           \
    } while (false)

ROW_FUNCTION(extreme_row) {
    BY_DOMAIN(EXTREME);
}

ROW_FUNCTION(truth_row) {
    BY_DOMAIN(TRUTH);
}

static aclnnStatus reduce(struct phase phase, row_fn *fn, bool is_largest, const aclTensor *self,
                          const aclIntArray *dims, bool keeps_axes, const aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, phase.call);
    struct rows job = {fn, plan_input(&plan, "self", self, TYPES_COMPUTED),
                       .is_descending = is_largest};
    bool is_truth = fn == truth_row;
    job.x_type = map_domain(job.x.type);
    job.out_types[0] = is_truth ? ACL_INT32 : job.x_type;
    rows_plan_reduction(&plan, &job, rows_plan_axes(&plan, dims, job.x.rank), keeps_axes, out,
                        is_truth ? TYPE(BOOL) | TYPE(UINT8) : operator_type_of(&job.x));
    PLAN_CHECK(&plan, is_truth || view_count_axes(&job.x, job.first, job.x.rank) > 0, "shape",
               "an axis that dims names is empty, so it has no extreme");
    return FINISH(phase, rows_run, job);
}

#define REDUCTION(name, fn, is_largest)                                                            \
    OPERATOR(name, const aclTensor *self, const aclIntArray *dims, bool keepDims,                  \
             aclTensor *out) {                                                                     \
        return reduce(PHASE, fn, is_largest, self, dims, keepDims, out);                           \
    }

REDUCTION(Amax, extreme_row, true)
REDUCTION(Amin, extreme_row, false)
REDUCTION(Any, truth_row, true)
REDUCTION(All, truth_row, false)
