/* The operators that add along axes: sums, means, norms, running sums and softmaxes.
 * Floats are added in the order of sum.h. Doubles are added in ascending order, and
 * integers wrap. */
#include "opapi/general/elementary.h"
#include "opapi/general/keys.h"
#include "opapi/general/rows.h"
#include "opapi/sum.h"
#include "opapi/wide.h"

WIDE_FUNCTION(add_i32, (const uint32_t *x, size_t n, uint32_t *out), (x, n, out)) {
    uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < n; i++)
        sum += x[i];
    *out = sum;
}

#define ADD_ASCENDING(T, is_running)                                                               \
    do {                                                                                           \
        T sum = 0;                                                                                 \
        for (size_t i = 0; i < n; i++) {                                                           \
            sum += ((const T *)x)[i];                                                              \
            if (is_running)                                                                        \
                ((T *)out)[i] = sum;                                                               \
        }                                                                                          \
        if (!(is_running))                                                                         \
            *(T *)out = sum;                                                                       \
    } while (false)

ROW_FUNCTION(sum_row) {
    if (job->x_type == ACL_FLOAT)
        *(float *)out = sum_floats(x, n, job->n_lanes);
    else if (job->x_type == ACL_INT32)
        add_i32(x, n, out);
    else if (job->x_type == ACL_DOUBLE)
        ADD_ASCENDING(double, false);
    else
        ADD_ASCENDING(uint64_t, false);
}

ROW_FUNCTION(mean_row) {
    sum_row(job, x, n, out, second, scratch);
    if (job->x_type == ACL_FLOAT)
        *(float *)out /= (float)n;
    else
        *(double *)out /= (double)n;
}

ROW_FUNCTION(running_sum_row) {
    if (job->x_type == ACL_FLOAT)
        sum_running(out, x, n, job->n_lanes);
    else if (job->x_type == ACL_INT32)
        ADD_ASCENDING(uint32_t, true);
    else if (job->x_type == ACL_DOUBLE)
        ADD_ASCENDING(double, true);
    else
        ADD_ASCENDING(uint64_t, true);
}

static float extreme_size(const float *x, size_t n, bool is_largest) {
    float extreme = is_largest ? 0.0f : INFINITY;
    for (size_t i = 0; i < n; i++)
        if (isnan(x[i]) || (is_largest ? fabsf(x[i]) > extreme : fabsf(x[i]) < extreme))
            extreme = fabsf(x[i]);
    return extreme;
}

ROW_FUNCTION(norm_row) {
    const float *values = x;
    float p = (float)job->p, *terms = scratch, *norm = out;
    if (isinf(p)) {
        *norm = extreme_size(values, n, p > 0);
        return;
    }
    for (size_t i = 0; i < n; i++) {
        float size = fabsf(values[i]);
        terms[i] = p == 2   ? size * size
                   : p == 1 ? size
                   : p == 0 ? (float)(size != 0)
                            : powf(size, p);
    }
    float sum = sum_floats(terms, n, job->n_lanes);
    *norm = p == 2 ? sqrtf(sum) : p == 0 ? sum : powf(sum, 1 / p);
}

/* `terms` gets exp(x - the largest). It may be `x`. */
WIDE_FUNCTION(exponentiate, (float *terms, const float *x, size_t n, float *largest),
              (terms, x, n, largest)) {
    float top = key_to_float(key_of_largest(x, n));
    EACH_ELEMENT (i, n)
        terms[i] = elementary_exp(x[i] - top);
    *largest = top;
}

WIDE_FUNCTION(shift_and_scale,
              (float *y, const float *x, size_t n, float first, float second, float scale),
              (y, x, n, first, second, scale)) {
    EACH_ELEMENT (i, n)
        y[i] = (x[i] - first - second) * scale;
}

ROW_FUNCTION(softmax_row) {
    float largest;
    exponentiate(out, x, n, &largest);
    shift_and_scale(out, out, n, 0.0f, 0.0f, 1.0f / sum_floats(out, n, job->n_lanes));
}

ROW_FUNCTION(log_softmax_row) {
    float largest;
    exponentiate(scratch, x, n, &largest);
    shift_and_scale(out, x, n, largest, elementary_log(sum_floats(scratch, n, job->n_lanes)), 1.0f);
}

/* ---- Planning ---- */

/* Returns the set of the one type that the output may have. */
static type_set plan_dtype(struct plan *plan, struct rows *job, aclDataType dtype, type_set types) {
    if (!plan_type(plan, "dtype", dtype, types))
        return 0;
    job->x_type = job->out_types[0] = map_domain(dtype);
    return (type_set)1 << dtype;
}

static aclnnStatus reduce(struct phase phase, row_fn *fn, type_set dtypes, const aclTensor *self,
                          const aclIntArray *dims, bool keeps_axes, aclDataType dtype,
                          const aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, phase.call);
    struct rows job = {fn, plan_input(&plan, "self", self, TYPES_COMPUTED)};
    unsigned axis_set = rows_plan_axes(&plan, dims, job.x.rank);
    rows_plan_reduction(&plan, &job, axis_set, keeps_axes, out,
                        plan_dtype(&plan, &job, dtype, dtypes));
    return FINISH(phase, rows_run, job);
}

OPERATOR(ReduceSum, const aclTensor *self, const aclIntArray *dims, bool keepDims,
         aclDataType dtype, aclTensor *out) {
    return reduce(PHASE, sum_row, TYPES_NUMBER, self, dims, keepDims, dtype, out);
}

OPERATOR(Mean, const aclTensor *self, const aclIntArray *dims, bool keepDims, aclDataType dtype,
         aclTensor *out) {
    return reduce(PHASE, mean_row, TYPES_REAL, self, dims, keepDims, dtype, out);
}

OPERATOR(Norm, const aclTensor *self, const aclScalar *p, const aclIntArray *dims, bool keepDims,
         aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct rows job = {norm_row, plan_input(&plan, "self", self, TYPES_FLOAT), .x_type = ACL_FLOAT,
                       .out_types = {ACL_FLOAT}, .scratch_per_element = sizeof(float)};
    job.p = plan_scalar(&plan, "p", p).real;
    rows_plan_reduction(&plan, &job, rows_plan_axes(&plan, dims, job.x.rank), keepDims, out,
                        TYPES_FLOAT);
    return FINISH(PHASE, rows_run, job);
}

OPERATOR(Cumsum, const aclTensor *self, int64_t dim, aclDataType dtype, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct rows job = {running_sum_row, plan_input(&plan, "self", self, TYPES_COMPUTED)};
    int axis = plan_axis(&plan, "dim", dim, job.x.rank);
    job.outs[0] =
        operator_output(&plan, "out", out, plan_dtype(&plan, &job, dtype, TYPES_NUMBER), &job.x);
    rows_along(&job, axis);
    return FINISH(PHASE, rows_run, job);
}

static aclnnStatus softmax(struct phase phase, row_fn *fn, const aclTensor *self, int64_t dim,
                           const aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, phase.call);
    struct rows job = {fn, plan_input(&plan, "self", self, TYPES_FLOAT), .x_type = ACL_FLOAT,
                       .out_types = {ACL_FLOAT},
                       .scratch_per_element = fn == log_softmax_row ? sizeof(float) : 0};
    int axis = plan_axis(&plan, "dim", dim, job.x.rank);
    job.outs[0] = operator_output(&plan, "out", out, TYPES_FLOAT, &job.x);
    rows_along(&job, axis);
    return FINISH(phase, rows_run, job);
}

OPERATOR(Softmax, const aclTensor *self, int64_t dim, aclTensor *out) {
    return softmax(PHASE, softmax_row, self, dim, out);
}

OPERATOR(LogSoftmax, const aclTensor *self, int64_t dim, aclTensor *out) {
    return softmax(PHASE, log_softmax_row, self, dim, out);
}
