#include "opapi/general/rows.h"

#include "opapi/sum.h"

/* A job with its input detached, and the places of the arrays in a thread's scratch. */
struct run {
    struct rows job;
    size_t n, out_at[2], scratch_at;
};

const void *rows_fetch(const struct view *view, int first, int64_t row, aclDataType type,
                       void *buffer) {
    const void *in_place = view_row_in_place(view, first, row, type);
    if (!in_place)
        view_load_row(view, first, row, type, buffer);
    return in_place ? in_place : buffer;
}

static void run_range(const void *context, int64_t first, int64_t end, void *memory) {
    const struct run *run = context;
    const struct rows *job = &run->job;
    char *scratch = memory;
    for (int64_t row = first; row < end; row++) {
        void *outs[2] = {0};
        for (int i = 0; i < 2 && job->outs[i].is_given; i++) {
            outs[i] = view_row_in_place(&job->outs[i], job->first, row, job->out_types[i]);
            outs[i] = outs[i] ? outs[i] : scratch + run->out_at[i];
        }
        job->fn(job, rows_fetch(&job->x, job->first, row, job->x_type, scratch), run->n, outs[0],
                outs[1], scratch + run->scratch_at);
        for (int i = 0; i < 2; i++)
            if (outs[i] == scratch + run->out_at[i])
                view_store_row(&job->outs[i], job->first, row, job->out_types[i], outs[i]);
    }
}

/* The room in the scratch for a row that cannot be used where it lies. */
static size_t staging_bytes(const struct view *view, int first, aclDataType type) {
    if (!view->is_given || view_row_in_place(view, first, 0, type))
        return 0;
    return round_up((size_t)view_count_axes(view, first, view->rank) * type_bytes(type),
                    CACHE_LINE);
}

void rows_run(const void *context, struct task *task) {
    struct run run = {*(const struct rows *)context};
    struct rows *job = &run.job;
    map_detach_unless_same(task, &job->x, &job->outs[0]);
    map_detach(task, &job->x, &job->outs[1]);
    if (task->status)
        return;
    run.n = (size_t)view_count_axes(&job->x, job->first, job->x.rank);
    run.out_at[0] = staging_bytes(&job->x, job->first, job->x_type);
    run.out_at[1] = run.out_at[0] + staging_bytes(&job->outs[0], job->first, job->out_types[0]);
    run.scratch_at = run.out_at[1] + staging_bytes(&job->outs[1], job->first, job->out_types[1]);
    int64_t cost = 4 * (int64_t)run.n + 1;
    task_spread(task, view_count_axes(&job->x, 0, job->first),
                operator_row_cost(&job->outs[0], operator_row_cost(&job->outs[1], cost)),
                run.scratch_at + run.n * job->scratch_per_element + 1, run_range, &run);
}

unsigned rows_plan_axes(struct plan *plan, const aclIntArray *dims, int rank) {
    struct int_array axes = plan_ints(plan, "dims", dims);
    return axes.n ? operator_axis_set(plan, axes, rank) : ~0u;
}

void rows_plan_reduction(struct plan *plan, struct rows *job, unsigned axis_set, bool keeps_axes,
                         const aclTensor *out, type_set out_types) {
    struct view *x = &job->x, kept = *x, *result = &job->outs[0];
    job->n_lanes = sum_lanes(x);
    job->first = x->rank;
    for (int i = x->rank - 1; i >= 0; i--)
        if (axis_set >> i & 1) {
            view_move_axis(x, i, --job->first);
            kept.shape[i] = 1;
        }
    *result = plan_output(plan, "out", out, out_types);
    if (!keeps_axes && !job->first && view_has_shape(result, 1, (int64_t[]){1}))
        return; /* clients also write a single value as [1] */
    if (!plan_shape(plan, "out", result, keeps_axes ? kept.rank : job->first,
                    keeps_axes ? kept.shape : x->shape))
        return;
    for (int i = kept.rank - 1; keeps_axes && i >= 0; i--)
        if (axis_set >> i & 1)
            view_remove_axis(result, i);
}

void rows_along(struct rows *job, int axis) {
    job->n_lanes = sum_lanes(&job->x);
    struct view *views[] = {&job->x, &job->outs[0], &job->outs[1]};
    for (size_t i = 0; i < COUNT_OF(views); i++)
        if (views[i]->is_given && axis < views[i]->rank)
            view_move_axis(views[i], axis, views[i]->rank - 1);
    job->first = job->x.rank ? job->x.rank - 1 : 0;
}
