/* The operators that gather or scatter single elements along an axis, each by its own index. All
 * indices are checked before anything is written. Scatters go in the index's row-major order. */
#include "opapi/general/operator.h"

#include <string.h>

enum action {
    GATHER,
    REPLACE,
    ADD
};

struct picks {
    enum action action;
    struct view table, index, out;
    struct view values; /* of a scatter, with the index's shape */
    struct scalar alpha;
    int axis;
};

/* One run along the index's last axis. */
struct line {
    const struct picks *job;
    struct view table; /* in the type of `values` */
    int64_t *indices;
    char *values;
    size_t n;
};

static bool check_indices(struct task *task, const struct line *line) {
    const struct picks *job = line->job;
    int64_t length = job->table.shape[job->axis];
    int last = job->index.rank - 1;
    for (int64_t row = 0; row < view_count_axes(&job->index, 0, last); row++) {
        view_load_row(&job->index, last, row, ACL_INT64, line->indices);
        for (size_t i = 0; i < line->n; i++)
            if (line->indices[i] < 0 || line->indices[i] >= length) {
                task->status =
                    npu_error(ACL_ERROR_RT_AICORE_EXCEPTION, "index-range", task->call,
                              "index holds %" PRId64 ", but axis %d of self has length %" PRId64
                              " in shape %s",
                              line->indices[i], job->axis, length, VIEW_TEXT(&job->table));
                return false;
            }
    }
    return true;
}

static void add_element(const struct scalar *alpha, aclDataType type, void *to, const void *from) {
    if (type == ACL_FLOAT)
        *(float *)to += (float)alpha->real * *(const float *)from;
    else if (type == ACL_DOUBLE)
        *(double *)to += alpha->real * *(const double *)from;
    else if (type == ACL_INT32)
        *(uint32_t *)to += (uint32_t)alpha->whole * *(const uint32_t *)from;
    else
        *(uint64_t *)to += (uint64_t)alpha->whole * *(const uint64_t *)from;
}

static void move_lines(const struct line *line) {
    const struct picks *job = line->job;
    aclDataType type = line->table.type;
    size_t n_bytes = type_bytes(type);
    int last = job->index.rank - 1;
    struct view starts = line->table; /* the place of index 0 for each element of the index */
    memcpy(starts.shape, job->index.shape, sizeof starts.shape);
    starts.strides[job->axis] = 0;
    for (int64_t row = 0; row < view_count_axes(&job->index, 0, last); row++) {
        view_load_row(&job->index, last, row, ACL_INT64, line->indices);
        if (job->action != GATHER)
            view_load_row(&job->values, last, row, type, line->values);
        int64_t at = view_position(&starts, last, row);
        for (size_t i = 0; i < line->n; i++, at += starts.strides[last]) {
            void *element =
                view_address(&starts, at + line->indices[i] * line->table.strides[job->axis]);
            char *value = line->values + i * n_bytes;
            if (job->action == ADD)
                add_element(&job->alpha, type, element, value);
            else
                memcpy(job->action == GATHER ? value : element,
                       job->action == GATHER ? element : value, n_bytes);
        }
        if (job->action == GATHER)
            view_store_row(&job->out, last, row, type, line->values);
    }
}

static void run_picks(const void *context, struct task *task) {
    struct picks job = *(const struct picks *)context;
    map_detach(task, &job.index, &job.out);
    map_detach(task, job.action == GATHER ? &job.table : &job.values, &job.out);
    struct line line = {&job, job.table, .n = (size_t)job.index.shape[job.index.rank - 1]};
    line.indices = task_array(task, line.n, sizeof *line.indices);
    line.values = task_array(task, line.n, sizeof(int64_t));
    if (task->status || !check_indices(task, &line))
        return;
    if (job.action != GATHER) {
        aclDataType type = job.action == ADD ? map_domain(job.out.type) : job.out.type;
        line.table = type == job.out.type ? job.out : map_temporary(task, type, &job.out);
        map_copy(task, &line.table, &job.table);
    }
    if (!task->status && line.n > 0)
        move_lines(&line);
    if (job.action != GATHER)
        map_copy(task, &job.out, &line.table);
}

/* ---- Planning ---- */

static struct picks plan_picks(struct plan *plan, enum action action, const aclTensor *self,
                               int64_t dim, const aclTensor *index, const aclTensor *out) {
    struct picks job = {
        action, plan_input(plan, "self", self, action == ADD ? TYPES_COMPUTED : TYPES_STORED),
        .alpha = {ACL_INT64, 1, 1}};
    job.index = plan_input(plan, "index", index, TYPES_INDEX);
    job.out = operator_output(plan, "out", out, operator_type_of(&job.table),
                              action == GATHER ? &job.index : &job.table);
    operator_ensure_axis(&job.table);
    operator_ensure_axis(&job.index);
    operator_ensure_axis(&job.out);
    job.axis = plan_axis(plan, "dim", dim, job.table.rank);
    return job;
}

/* The index may be no longer than the view, except along `free_axis`. */
static void check_within(struct plan *plan, const struct view *index, const char *name,
                         const struct view *view, int free_axis) {
    bool fits = index->rank == view->rank;
    for (int i = 0; fits && i < index->rank; i++)
        fits = i == free_axis || index->shape[i] <= view->shape[i];
    PLAN_CHECK(plan, fits, "shape", "index has shape %s, which does not fit %s of shape %s",
               VIEW_TEXT(index), name, VIEW_TEXT(view));
}

OPERATOR(Gather, const aclTensor *self, int64_t dim, const aclTensor *index, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct picks job = plan_picks(&plan, GATHER, self, dim, index, out);
    check_within(&plan, &job.index, "self", &job.table, job.axis);
    return FINISH(PHASE, run_picks, job);
}

static aclnnStatus scatter(struct phase phase, int64_t reduce, const aclTensor *self, int64_t dim,
                           const aclTensor *index, const aclTensor *src, const aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, phase.call);
    PLAN_CHECK(&plan, reduce == 0 || reduce == 1, "parameter",
               "reduce is %" PRId64 ", but must be 0 to replace or 1 to add", reduce);
    struct picks job = plan_picks(&plan, reduce ? ADD : REPLACE, self, dim, index, out);
    job.values = plan_input(&plan, "src", src, operator_type_of(&job.table));
    operator_ensure_axis(&job.values);
    check_within(&plan, &job.index, "self", &job.table, job.axis);
    check_within(&plan, &job.index, "src", &job.values, -1);
    memcpy(job.values.shape, job.index.shape, sizeof job.values.shape);
    return FINISH(phase, run_picks, job);
}

OPERATOR(Scatter, const aclTensor *self, int64_t dim, const aclTensor *index, const aclTensor *src,
         int64_t reduce, aclTensor *out) {
    return scatter(PHASE, reduce, self, dim, index, src, out);
}

OPERATOR(ScatterAdd, const aclTensor *self, int64_t dim, const aclTensor *index,
         const aclTensor *src, aclTensor *out) {
    return scatter(PHASE, 1, self, dim, index, src, out);
}

OPERATOR(IndexAdd, const aclTensor *self, int64_t dim, const aclTensor *index,
         const aclTensor *source, const aclScalar *alpha, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct picks job = plan_picks(&plan, ADD, self, dim, index, out);
    job.values = plan_input(&plan, "source", source, operator_type_of(&job.table));
    job.alpha = plan_scalar(&plan, "alpha", alpha);
    operator_ensure_axis(&job.values);
    struct view slices = job.table;
    slices.shape[job.axis] = job.index.shape[0];
    if (plan_rank(&plan, "index", &job.index, 1, 1) &&
        plan_shape(&plan, "source", &job.values, slices.rank, slices.shape))
        for (int i = 0; i < slices.rank; i++)
            if (i != job.axis)
                view_insert_axis(&job.index, i, slices.shape[i], 0);
    return FINISH(PHASE, run_picks, job);
}
