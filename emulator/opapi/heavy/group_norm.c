/* GroupNorm: normalises each group of a sample's channels. */
#include "opapi/heavy/compute.h"
#include "opapi/sum.h"

#include <math.h>

struct job {
    struct view x, gamma, beta, out, mean, rstd;
    size_t n_groups, group_channels, plane_size;
    float epsilon;
};

struct run {
    const struct job *job;
    const float *gamma, *beta;
    float *x, *means, *rstds;
};

static void normalise_groups(const void *context, int64_t first, int64_t end, void *scratch) {
    const struct run *run = context;
    const struct job *job = run->job;
    size_t n = job->group_channels * job->plane_size, n_lanes = sum_lanes(&job->x);
    float *squares = scratch;
    for (size_t group = (size_t)first; group < (size_t)end; group++) {
        float *x = run->x + group * n, mean = sum_floats(x, n, n_lanes) / (float)n;
        for (size_t i = 0; i < n; i++)
            squares[i] = (x[i] - mean) * (x[i] - mean);
        float rstd = 1.0f / sqrtf(sum_floats(squares, n, n_lanes) / (float)n + job->epsilon);
        run->means[group] = mean;
        run->rstds[group] = rstd;
        for (size_t c = 0; c < job->group_channels; c++, x += job->plane_size) {
            size_t channel = group % job->n_groups * job->group_channels + c;
            float gamma = run->gamma ? run->gamma[channel] : 1.0f;
            float beta = run->beta ? run->beta[channel] : 0.0f;
            for (size_t i = 0; i < job->plane_size; i++)
                x[i] = (x[i] - mean) * rstd * gamma + beta;
        }
    }
}

static void run_group_norm(const void *context, struct task *task) {
    const struct job *job = context;
    struct run run = {job,
                      heavy_load(task, &job->gamma),
                      heavy_load(task, &job->beta),
                      heavy_load(task, &job->x),
                      heavy_floats(task, &job->mean),
                      heavy_floats(task, &job->rstd)};
    size_t n = job->group_channels * job->plane_size;
    task_spread(task, view_count(&job->mean), 4 * (int64_t)n, (n + 1) * sizeof(float),
                normalise_groups, &run);
    heavy_store(task, &job->out, run.x);
    heavy_store(task, &job->mean, run.means);
    heavy_store(task, &job->rstd, run.rstds);
}

aclnnStatus aclnnGroupNormGetWorkspaceSize(const aclTensor *self, const aclTensor *gamma,
                                           const aclTensor *beta, int64_t N, int64_t C, int64_t HxW,
                                           int64_t group, double eps, aclTensor *out,
                                           aclTensor *meanOut, aclTensor *rstdOut,
                                           uint64_t *workspaceSize, aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct job job = {.x = plan_input(&plan, "self", self, TYPES_FLOAT), .epsilon = (float)eps};
    job.gamma = plan_optional_input(&plan, "gamma", gamma, TYPES_FLOAT);
    job.beta = plan_optional_input(&plan, "beta", beta, TYPES_FLOAT);
    job.out = plan_output(&plan, "out", out, TYPES_FLOAT);
    job.mean = plan_output(&plan, "meanOut", meanOut, TYPES_FLOAT);
    job.rstd = plan_output(&plan, "rstdOut", rstdOut, TYPES_FLOAT);
    plan_rank(&plan, "self", &job.x, 2, NPU_MAX_RANK);
    if (job.x.shape[0] != N || job.x.shape[1] != C || view_count_axes(&job.x, 2, job.x.rank) != HxW)
        plan_fail(&plan, "shape", "self has shape %s, but N, C and HxW are %s", VIEW_TEXT(&job.x),
                  SHAPE_TEXT(3, ((int64_t[]){N, C, HxW})));
    if (PLAN_CHECK(&plan, group > 0 && C % group == 0, "parameter",
                   "group is %" PRId64 ", but must divide the %" PRId64 " channels", group, C)) {
        job.n_groups = (size_t)group;
        job.group_channels = (size_t)(C / group);
        job.plane_size = (size_t)HxW;
    }
    if (gamma)
        plan_shape(&plan, "gamma", &job.gamma, 1, &C);
    if (beta)
        plan_shape(&plan, "beta", &job.beta, 1, &C);
    plan_shape(&plan, "out", &job.out, job.x.rank, job.x.shape);
    plan_shape(&plan, "meanOut", &job.mean, 2, (int64_t[]){N, group});
    plan_shape(&plan, "rstdOut", &job.rstd, 2, (int64_t[]){N, group});
    return plan_finish(&plan, run_group_norm, &job, sizeof job, workspaceSize, executor);
}

DEFINE_LAUNCH(GroupNorm)
