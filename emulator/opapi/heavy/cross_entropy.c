/* SoftmaxCrossEntropyWithLogits: each row's loss, and softmax less the labels as its gradient. */
#include "opapi/heavy/compute.h"
#include "opapi/sum.h"
#include "ops/fmath.h"

struct job {
    struct view features, labels, loss, backprop;
};

struct run {
    const float *labels;
    float *rows, *losses; /* the rows hold features at first */
    size_t width, n_lanes;
};

static void score_rows(const void *context, int64_t first, int64_t end, void *scratch) {
    const struct run *run = context;
    size_t n = run->width;
    float *terms = scratch;
    for (size_t row = (size_t)first; row < (size_t)end; row++) {
        const float *labels = run->labels + row * n;
        float *x = run->rows + row * n, peak = -INFINITY;
        for (size_t i = 0; i < n; i++)
            peak = x[i] > peak ? x[i] : peak;
        for (size_t i = 0; i < n; i++)
            terms[i] = fmath_exp(x[i] - peak);
        float mass = sum_floats(terms, n, run->n_lanes);
        float log_mass = mass > 0 ? (float)fmath_log(mass) : NAN;
        for (size_t i = 0; i < n; i++) {
            float gradient = terms[i] / mass - labels[i];
            terms[i] = labels[i] * (log_mass - (x[i] - peak));
            x[i] = gradient;
        }
        run->losses[row] = sum_floats(terms, n, run->n_lanes);
    }
}

static void run_cross_entropy(const void *context, struct task *task) {
    const struct job *job = context;
    const int64_t *shape = job->features.shape;
    struct run run = {heavy_load(task, &job->labels), heavy_load(task, &job->features),
                      heavy_floats(task, &job->loss), (size_t)shape[1], sum_lanes(&job->features)};
    task_spread(task, shape[0], 8 * shape[1], (run.width + 1) * sizeof(float), score_rows, &run);
    heavy_store(task, &job->loss, run.losses);
    heavy_store(task, &job->backprop, run.rows);
}

aclnnStatus aclnnSoftmaxCrossEntropyWithLogitsGetWorkspaceSize(const aclTensor *features,
                                                               const aclTensor *labels,
                                                               aclTensor *loss, aclTensor *backprop,
                                                               uint64_t *workspaceSize,
                                                               aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct job job = {.features = plan_input(&plan, "features", features, TYPES_FLOAT)};
    job.labels = plan_input(&plan, "labels", labels, TYPES_FLOAT);
    job.loss = plan_output(&plan, "loss", loss, TYPES_FLOAT);
    job.backprop = plan_output(&plan, "backprop", backprop, TYPES_FLOAT);
    plan_rank(&plan, "features", &job.features, 2, 2);
    plan_broadcast(&plan, "labels", &job.labels, 2, job.features.shape);
    plan_shape(&plan, "loss", &job.loss, 1, job.features.shape);
    plan_shape(&plan, "backprop", &job.backprop, 2, job.features.shape);
    return plan_finish(&plan, run_cross_entropy, &job, sizeof job, workspaceSize, executor);
}

DEFINE_LAUNCH(SoftmaxCrossEntropyWithLogits)
