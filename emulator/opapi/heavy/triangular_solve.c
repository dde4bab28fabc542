/* TriangularSolve, by substitution, one column of the solution at a time. */
#include "opapi/heavy/compute.h"
#include "opapi/sum.h"

struct job {
    struct view b, a, x, copy; /* b and a have the batch axes of x */
    bool is_upper, is_transposed, has_unit_diagonal;
};

struct run {
    const struct job *job;
    const float *a;
    float *x; /* b at first */
    int64_t n, n_columns;
};

static void solve_columns(const void *context, int64_t first, int64_t end, void *scratch) {
    const struct run *run = context;
    const struct job *job = run->job;
    int64_t n = run->n, width = run->n_columns;
    int64_t row_stride = job->is_transposed ? 1 : n, column_stride = job->is_transposed ? n : 1;
    bool goes_up = job->is_upper != job->is_transposed;
    size_t n_lanes = sum_lanes(&job->x);
    float *terms = scratch, *known = terms + n;
    for (int64_t item = first; item < end; item++) {
        const float *a = run->a + item / width * n * n;
        float *x = run->x + item / width * n * width + item % width;
        for (int64_t n_known = 0; n_known < n; n_known++) {
            int64_t i = goes_up ? n - 1 - n_known : n_known, start = goes_up ? i + 1 : 0;
            for (int64_t j = 0; j < n_known; j++)
                terms[j] = a[i * row_stride + (start + j) * column_stride] * known[start + j];
            float rest = x[i * width] - sum_floats(terms, (size_t)n_known, n_lanes);
            known[i] = x[i * width] = job->has_unit_diagonal ? rest : rest / a[i * n + i];
        }
    }
}

static void run_solve(const void *context, struct task *task) {
    const struct job *job = context;
    int rank = job->x.rank;
    struct run run = {job, heavy_load(task, &job->a), heavy_load(task, &job->b),
                      job->x.shape[rank - 2], job->x.shape[rank - 1]};
    task_spread(task, view_count(&job->x) / run.n, run.n * run.n, 2 * (size_t)run.n * sizeof(float),
                solve_columns, &run);
    heavy_store(task, &job->x, run.x);
    heavy_store(task, &job->copy, run.a);
}

static void plan_shapes(struct plan *plan, struct job *job) {
    plan_rank(plan, "self", &job->b, 2, NPU_MAX_RANK);
    if (!plan_rank(plan, "a", &job->a, 2, NPU_MAX_RANK))
        return;
    const struct view *a = &job->a, *b = &job->b;
    int64_t n = b->shape[b->rank - 2], n_columns = b->shape[b->rank - 1];
    if (a->shape[a->rank - 2] != n || a->shape[a->rank - 1] != n)
        plan_fail(plan, "shape",
                  "a has shape %s, but must be square with the %" PRId64 " rows of self",
                  VIEW_TEXT(a), n);

    int rank = a->rank > b->rank ? a->rank : b->rank;
    int64_t shape[NPU_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        int in_a = i - rank + a->rank, in_b = i - rank + b->rank;
        shape[i] = in_b < 0 || (in_a >= 0 && b->shape[in_b] == 1) ? a->shape[in_a] : b->shape[in_b];
    }
    shape[rank - 1] = n;
    plan_broadcast(plan, "a", &job->a, rank, shape);
    plan_shape(plan, "mOut", &job->copy, rank, shape);
    shape[rank - 1] = n_columns;
    plan_broadcast(plan, "self", &job->b, rank, shape);
    plan_shape(plan, "xOut", &job->x, rank, shape);
}

aclnnStatus aclnnTriangularSolveGetWorkspaceSize(const aclTensor *self, const aclTensor *a,
                                                 bool upper, bool transpose, bool unitriangular,
                                                 aclTensor *xOut, aclTensor *mOut,
                                                 uint64_t *workspaceSize,
                                                 aclOpExecutor **executor) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct job job = {
        .is_upper = upper, .is_transposed = transpose, .has_unit_diagonal = unitriangular};
    job.b = plan_input(&plan, "self", self, TYPE(FLOAT));
    job.a = plan_input(&plan, "a", a, TYPE(FLOAT));
    job.x = plan_output(&plan, "xOut", xOut, TYPE(FLOAT));
    job.copy = plan_output(&plan, "mOut", mOut, TYPE(FLOAT));
    plan_shapes(&plan, &job);
    return plan_finish(&plan, run_solve, &job, sizeof job, workspaceSize, executor);
}

DEFINE_LAUNCH(TriangularSolve)
