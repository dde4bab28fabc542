/* The operators that are one copy or one fill, of a view that the first phase works out. */
#include "opapi/general/operator.h"

#include <math.h>

struct copy {
    struct view from, to;
};

static void run_copy(const void *job, struct task *task) {
    const struct copy *copy = job;
    map_copy(task, &copy->to, &copy->from);
}

OPERATOR(Cast, const aclTensor *self, aclDataType dtype, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct copy job = {plan_input(&plan, "self", self, TYPES_STORED)};
    if (plan_type(&plan, "dtype", dtype, TYPES_STORED))
        job.to = operator_output(&plan, "out", out, (type_set)1 << dtype, &job.from);
    return FINISH(PHASE, run_copy, job);
}

OPERATOR(InplaceCopy, aclTensor *self, const aclTensor *src) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct copy job = {.to = plan_output(&plan, "self", self, TYPES_STORED)};
    job.from = plan_input(&plan, "src", src, TYPES_STORED);
    plan_broadcast(&plan, "src", &job.from, job.to.rank, job.to.shape);
    return FINISH(PHASE, run_copy, job);
}

OPERATOR(Permute, const aclTensor *self, const aclIntArray *dims, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct view x = plan_input(&plan, "self", self, TYPES_STORED);
    struct int_array order = plan_ints(&plan, "dims", dims);
    struct copy job = {x};
    if (PLAN_CHECK(&plan, order.n == (size_t)x.rank, "parameter",
                   "dims has %zu values, but self has rank %d", order.n, x.rank))
        operator_axis_set(&plan, order, x.rank);
    for (int i = 0; i < x.rank && plan_ok(&plan); i++) {
        int axis = plan_axis(&plan, "a value of dims", order.values[i], x.rank);
        job.from.shape[i] = x.shape[axis];
        job.from.strides[i] = x.strides[axis];
    }
    job.to = operator_output(&plan, "out", out, operator_type_of(&x), &job.from);
    return FINISH(PHASE, run_copy, job);
}

/* As in Python, a negative bound counts from the end, and one beyond an end stops there. */
static int64_t slice_bound(int64_t bound, int64_t length) {
    bound += bound < 0 ? length : 0;
    return bound < 0 ? 0 : bound > length ? length : bound;
}

OPERATOR(Slice, const aclTensor *self, int64_t dim, int64_t start, int64_t end, int64_t step,
         aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct copy job = {plan_input(&plan, "self", self, TYPES_STORED)};
    struct view *x = &job.from;
    plan_rank(&plan, "self", x, 1, NPU_MAX_RANK);
    int axis = plan_axis(&plan, "dim", dim, x->rank);
    if (PLAN_CHECK(&plan, step > 0, "parameter", "step is %" PRId64 ", but must be positive",
                   step)) {
        start = slice_bound(start, x->shape[axis]);
        end = slice_bound(end, x->shape[axis]);
        view_narrow(x, axis, start, end > start ? (end - start - 1) / step + 1 : 0);
        x->strides[axis] *= x->shape[axis] > 1 ? step : 0;
    }
    job.to = operator_output(&plan, "out", out, operator_type_of(x), x);
    return FINISH(PHASE, run_copy, job);
}

/* ---- Fills ---- */

struct fill {
    struct view to;
    struct scalar value, step;
};

static void run_fill(const void *job, struct task *task) {
    const struct fill *fill = job;
    map_fill(task, &fill->to, fill->value);
}

OPERATOR(InplaceFillScalar, aclTensor *self, const aclScalar *value) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct fill job = {plan_output(&plan, "self", self, TYPES_STORED)};
    job.value = plan_scalar(&plan, "value", value);
    return FINISH(PHASE, run_fill, job);
}

OPERATOR(InplaceZero, aclTensor *self) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct fill job = {plan_output(&plan, "self", self, TYPES_STORED)};
    return FINISH(PHASE, run_fill, job);
}

static bool is_whole(const struct scalar *scalar) {
    return !type_is(scalar->type, TYPES_REAL);
}

static void run_arange(const void *job, struct task *task) {
    const struct fill *fill = job;
    bool is_exact = is_whole(&fill->value) && is_whole(&fill->step);
    struct view values = map_temporary(task, is_exact ? ACL_INT64 : ACL_DOUBLE, &fill->to);
    size_t n = values.data ? (size_t)view_count(&values) : 0;
    for (size_t i = 0; i < n; i++)
        if (is_exact)
            ((uint64_t *)values.data)[i] =
                (uint64_t)fill->value.whole + i * (uint64_t)fill->step.whole;
        else
            ((double *)values.data)[i] = fill->value.real + (double)i * fill->step.real;
    map_copy(task, &fill->to, &values);
}

/* The number of values. Clients that work it out in float may get another, which is accepted. */
static double count_steps(struct scalar start, struct scalar end, struct scalar step,
                          double given) {
    if (is_whole(&start) && is_whole(&end) && is_whole(&step) && step.whole) {
        if (step.whole > 0 ? end.whole < start.whole : end.whole > start.whole)
            return -1;
        uint64_t sign = step.whole > 0 ? 1 : UINT64_MAX, size = sign * (uint64_t)step.whole;
        uint64_t span = sign * ((uint64_t)end.whole - (uint64_t)start.whole);
        uint64_t count = span / size + (span % size != 0);
        return (double)count;
    }
    double steps = (end.real - start.real) / step.real;
    if (steps < 0)
        return -1;
    return ceilf(((float)end.real - (float)start.real) / (float)step.real) == given ? given
                                                                                    : ceil(steps);
}

OPERATOR(Arange, const aclScalar *start, const aclScalar *end, const aclScalar *step,
         aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct fill job = {.value = plan_scalar(&plan, "start", start)};
    struct scalar limit = plan_scalar(&plan, "end", end);
    job.step = plan_scalar(&plan, "step", step);
    job.to = plan_output(&plan, "out", out, TYPES_NUMBER);
    double given = (double)view_count(&job.to),
           count = count_steps(job.value, limit, job.step, given);
    PLAN_CHECK(&plan, isfinite(count) && count >= 0, "parameter",
               "steps of %g do not lead from %g to %g", job.step.real, job.value.real, limit.real);
    PLAN_CHECK(&plan, count == given, "shape", "out has shape %s, but must have %.0f elements",
               VIEW_TEXT(&job.to), count);
    return FINISH(PHASE, run_arange, job);
}
