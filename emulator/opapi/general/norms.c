/* The operators that normalise the last axes of a tensor, in float. */
#include "opapi/general/functions.h"
#include "opapi/general/rows.h"
#include "opapi/sum.h"
#include "opapi/wide.h"

#include <math.h>

enum {
    GROUP_ROWS = 8 /* which sum_rows adds together */
};

struct norm {
    struct view x, weight, bias, out, mean, rstd;
    struct view addend, sum; /* if given, sum = x + addend is what is normalised */
    int first;
    bool is_centred;
    float epsilon;
    size_t n_lanes;
};

struct run {
    struct norm job;
    const float *weight, *bias; /* or NULL */
    size_t n, group_rows;
};

WIDE_FUNCTION(square_about, (float *y, const float *x, size_t n, float mean), (y, x, n, mean)) {
    EACH_ELEMENT (i, n)
        y[i] = (x[i] - mean) * (x[i] - mean);
}

WIDE_FUNCTION(normalise, (const struct run *run, float *y, const float *x, float mean, float rstd),
              (run, y, x, mean, rstd)) {
    const float *weight = run->weight, *bias = run->bias;
    size_t n = run->n;
    if (weight)
        EACH_ELEMENT (i, n)
            y[i] = (x[i] - mean) * rstd * weight[i];
    else
        EACH_ELEMENT (i, n)
            y[i] = (x[i] - mean) * rstd;
    if (bias)
        EACH_ELEMENT (i, n)
            y[i] += bias[i];
}

/* `staged` and `terms` each have room for the group. */
static void normalise_group(const struct run *run, int64_t first_row, size_t n_rows, float *staged,
                            float *terms) {
    const struct norm *job = &run->job;
    size_t n = run->n;
    const float *x[GROUP_ROWS];
    float means[GROUP_ROWS] = {0}, squares[GROUP_ROWS];
    for (size_t i = 0; i < n_rows; i++) {
        x[i] = staged + i * n;
        if (job->is_centred)
            view_load_row(&job->x, job->first, first_row + (int64_t)i, ACL_FLOAT, staged + i * n);
        else
            x[i] =
                rows_fetch(&job->x, job->first, first_row + (int64_t)i, ACL_FLOAT, staged + i * n);
    }
    if (job->is_centred)
        sum_rows(means, staged, n_rows, n, job->n_lanes);
    for (size_t i = 0; i < n_rows; i++) {
        means[i] /= (float)n;
        square_about(terms + i * n, x[i], n, means[i]);
    }
    sum_rows(squares, terms, n_rows, n, job->n_lanes);

    for (size_t i = 0; i < n_rows; i++) {
        int64_t row = first_row + (int64_t)i;
        float rstd = 1.0f / sqrtf(squares[i] / (float)n + job->epsilon);
        float *y = view_row_in_place(&job->out, job->first, row, ACL_FLOAT);
        normalise(run, y ? y : terms, x[i], means[i], rstd);
        if (!y)
            view_store_row(&job->out, job->first, row, ACL_FLOAT, terms);
        if (job->mean.is_given)
            view_store_row(&job->mean, job->first, row, ACL_FLOAT, &means[i]);
        if (job->rstd.is_given)
            view_store_row(&job->rstd, job->first, row, ACL_FLOAT, &rstd);
    }
}

static void normalise_range(const void *context, int64_t first, int64_t end, void *scratch) {
    const struct run *run = context;
    float *staged = scratch;
    for (int64_t row = first; row < end; row += (int64_t)run->group_rows)
        normalise_group(run, row, min_size(run->group_rows, (size_t)(end - row)), staged,
                        staged + run->group_rows * run->n);
}

/* A copy, which no output can overlap. */
static const float *load_vector(struct task *task, const struct view *view) {
    float *values =
        view->is_given ? task_array(task, (size_t)view_count(view), sizeof *values) : NULL;
    if (values)
        view_load_row(view, 0, 0, ACL_FLOAT, values);
    return values;
}

/* The sum is normalised as it was before being rounded to its own type. */
static void add_first(struct task *task, struct norm *job) {
    bool is_direct = job->sum.type == ACL_FLOAT && !view_may_repeat(&job->sum);
    struct map add = {function_add.f32,
                      ACL_FLOAT,
                      ACL_FLOAT,
                      .n_inputs = 3,
                      .out = is_direct ? job->sum : map_temporary(task, ACL_FLOAT, &job->x),
                      .in = {{job->x, .type = ACL_FLOAT},
                             {job->addend, .type = ACL_FLOAT},
                             {.constant = {ACL_FLOAT, 1.0}, .type = ACL_FLOAT}}};
    map_run(&add, task);
    map_copy(task, &job->sum, &add.out);
    job->x = add.out;
}

static void run_norm(const void *context, struct task *task) {
    struct run run = {*(const struct norm *)context};
    struct norm *job = &run.job;
    run.weight = load_vector(task, &job->weight);
    run.bias = load_vector(task, &job->bias);
    if (job->addend.is_given)
        add_first(task, job);
    map_detach_unless_same(task, &job->x, &job->out);
    map_detach(task, &job->x, &job->mean);
    map_detach(task, &job->x, &job->rstd);

    int64_t n_rows = view_count_axes(&job->x, 0, job->first);
    int64_t n = view_count_axes(&job->x, job->first, job->x.rank);
    bool may_repeat = view_may_repeat(&job->mean) || view_may_repeat(&job->rstd);
    run.n = (size_t)n;
    run.group_rows = min_size(GROUP_ROWS, (size_t)n_rows);
    task_spread(task, n_rows, operator_row_cost(&job->out, may_repeat ? 0 : 2 * n),
                2 * run.group_rows * run.n * sizeof(float) + 1, normalise_range, &run);
}

/* ---- Planning ---- */

/* A row is the last axes of x, which must have this shape. */
static void plan_rows(struct plan *plan, struct norm *job, const char *name, size_t rank,
                      const int64_t *shape, double epsilon) {
    if (!PLAN_CHECK(plan, rank >= 1 && rank <= (size_t)job->x.rank, "shape",
                    "%s has %zu axes, but must have from 1 to the input's %d", name, rank,
                    job->x.rank))
        return;
    job->first = job->x.rank - (int)rank;
    for (size_t i = 0; i < rank; i++)
        PLAN_CHECK(plan, shape[i] == job->x.shape[job->first + (int)i], "shape",
                   "%s is %s, but must be the end of the input's shape %s", name,
                   SHAPE_TEXT((int)rank, shape), VIEW_TEXT(&job->x));
    job->epsilon = (float)epsilon;
    job->n_lanes = sum_lanes(&job->x);
}

static void check_statistic(struct plan *plan, const struct norm *job, const char *name,
                            const struct view *view) {
    struct view full = job->x;
    for (int i = job->first; i < full.rank; i++)
        full.shape[i] = 1;
    bool is_short = view->rank >= job->first && view->rank <= full.rank &&
                    view_has_shape(view, view->rank, full.shape);
    if (view->is_given && !is_short)
        plan_shape(plan, name, view, full.rank, full.shape);
}

static void plan_rms(struct plan *plan, struct norm *job, const aclTensor *gamma, double epsilon,
                     const aclTensor *y, const aclTensor *rstd) {
    job->weight = plan_input(plan, "gamma", gamma, TYPES_FLOAT);
    plan_rows(plan, job, "gamma's shape", (size_t)job->weight.rank, job->weight.shape, epsilon);
    job->out = operator_output(plan, "y", y, TYPES_FLOAT, &job->x);
    job->rstd = plan_output(plan, "rstd", rstd, TYPE(FLOAT));
    check_statistic(plan, job, "rstd", &job->rstd);
}

OPERATOR(RmsNorm, const aclTensor *x, const aclTensor *gamma, double epsilon, aclTensor *y,
         aclTensor *rstd) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct norm job = {plan_input(&plan, "x", x, TYPES_FLOAT)};
    plan_rms(&plan, &job, gamma, epsilon, y, rstd);
    return FINISH(PHASE, run_norm, job);
}

OPERATOR(AddRmsNorm, const aclTensor *x1, const aclTensor *x2, const aclTensor *gamma,
         double epsilon, aclTensor *y, aclTensor *rstd, aclTensor *sum) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct norm job = {plan_input(&plan, "x1", x1, TYPES_FLOAT)};
    job.addend = plan_input(&plan, "x2", x2, TYPES_FLOAT);
    plan_broadcast(&plan, "x2", &job.addend, job.x.rank, job.x.shape);
    plan_rms(&plan, &job, gamma, epsilon, y, rstd);
    job.sum = operator_output(&plan, "sum", sum, TYPES_FLOAT, &job.x);
    return FINISH(PHASE, run_norm, job);
}

OPERATOR(AddLayerNorm, const aclTensor *x1, const aclTensor *x2, const aclTensor *gamma,
         const aclTensor *beta, const aclTensor *bias, double epsilon, UNUSED bool additionalOutput,
         aclTensor *y, aclTensor *mean, aclTensor *rstd, aclTensor *sum) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct norm job = {plan_input(&plan, "x1", x1, TYPES_FLOAT), .is_centred = true};
    job.addend = plan_input(&plan, "x2", x2, TYPES_FLOAT);
    plan_shape(&plan, "x2", &job.addend, job.x.rank, job.x.shape);
    PLAN_CHECK(&plan, !bias, "parameter", "bias is not emulated, and must be NULL");
    plan_rms(&plan, &job, gamma, epsilon, y, rstd);
    job.bias = plan_input(&plan, "beta", beta, TYPES_FLOAT);
    plan_shape(&plan, "beta", &job.bias, job.weight.rank, job.weight.shape);
    job.mean = plan_output(&plan, "mean", mean, TYPE(FLOAT));
    check_statistic(&plan, &job, "mean", &job.mean);
    job.sum = operator_output(&plan, "sum", sum, TYPES_FLOAT, &job.x);
    return FINISH(PHASE, run_norm, job);
}

OPERATOR(LayerNorm, const aclTensor *input, const aclIntArray *normalizedShape,
         const aclTensor *weight, const aclTensor *bias, double epsilon, aclTensor *out,
         aclTensor *mean, aclTensor *rstd) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct norm job = {plan_input(&plan, "input", input, TYPES_FLOAT), .is_centred = true};
    struct int_array shape = plan_ints(&plan, "normalizedShape", normalizedShape);
    plan_rows(&plan, &job, "normalizedShape", shape.n, shape.values, epsilon);
    job.weight = plan_optional_input(&plan, "weight", weight, TYPES_FLOAT);
    if (job.weight.is_given)
        plan_shape(&plan, "weight", &job.weight, (int)shape.n, shape.values);
    job.bias = plan_optional_input(&plan, "bias", bias, TYPES_FLOAT);
    if (job.bias.is_given)
        plan_shape(&plan, "bias", &job.bias, (int)shape.n, shape.values);
    job.out = operator_output(&plan, "out", out, TYPES_FLOAT, &job.x);
    job.mean = plan_optional_output(&plan, "mean", mean, TYPES_FLOAT);
    check_statistic(&plan, &job, "mean", &job.mean);
    job.rstd = plan_optional_output(&plan, "rstd", rstd, TYPES_FLOAT);
    check_statistic(&plan, &job, "rstd", &job.rstd);
    return FINISH(PHASE, run_norm, job);
}
