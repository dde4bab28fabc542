/* The operators that gather or scatter slices along an axis. All indices are checked before
 * anything is written. Where a scatter names a slice twice, the later one stays. */
#include "opapi/general/operator.h"

#include <string.h>

struct indexing {
    struct view table;  /* [outer..., length, inner...] */
    struct view index;  /* [picks...] */
    struct view slices; /* [outer..., picks..., inner...] */
    int axis;
    bool scatters;
};

struct transfer {
    const struct indexing *job;
    const int64_t *picks;
    int64_t n_picks;
    char *slices; /* contiguous */
    size_t slice_bytes;
};

ALWAYS_INLINE void copy_slices(const struct transfer *transfer, size_t slice_bytes, int64_t outer,
                               int64_t first, int64_t end) {
    const struct indexing *job = transfer->job;
    char *line = view_address(&job->table, view_position(&job->table, job->axis, outer));
    char *slices = transfer->slices + (size_t)(outer * transfer->n_picks) * slice_bytes;
    size_t step = (size_t)job->table.strides[job->axis] * type_bytes(job->table.type);
    const int64_t *picks = transfer->picks;
    if (job->scatters)
        for (size_t i = (size_t)first; i < (size_t)end; i++)
            memcpy(line + (size_t)picks[i] * step, slices + i * slice_bytes, slice_bytes);
    else
        for (size_t i = (size_t)first; i < (size_t)end; i++)
            memcpy(slices + i * slice_bytes, line + (size_t)picks[i] * step, slice_bytes);
}

static void copy_strided_slices(const struct transfer *transfer, int64_t outer, int64_t first,
                                int64_t end) {
    const struct indexing *job = transfer->job;
    for (int64_t i = first; i < end; i++) {
        int64_t row = outer * job->table.shape[job->axis] + transfer->picks[i];
        char *slice =
            transfer->slices + (size_t)(outer * transfer->n_picks + i) * transfer->slice_bytes;
        if (job->scatters)
            view_store_row(&job->table, job->axis + 1, row, job->table.type, slice);
        else
            view_load_row(&job->table, job->axis + 1, row, job->table.type, slice);
    }
}

static void transfer_slices(const void *context, int64_t first, int64_t end, UNUSED void *scratch) {
    const struct transfer *transfer = context;
    bool is_dense = view_is_dense_from(&transfer->job->table, transfer->job->axis + 1);
    int64_t n = transfer->n_picks;
    for (int64_t outer = first / n; outer * n < end; outer++) {
        int64_t from = outer * n < first ? first - outer * n : 0;
        int64_t to = end - outer * n < n ? end - outer * n : n;
        if (!is_dense)
            copy_strided_slices(transfer, outer, from, to);
        else if (transfer->slice_bytes == sizeof(float))
            copy_slices(transfer, sizeof(float), outer, from, to);
        else
            copy_slices(transfer, transfer->slice_bytes, outer, from, to);
    }
}

static const int64_t *load_picks(struct task *task, const struct indexing *job) {
    int64_t n = view_count(&job->index), length = job->table.shape[job->axis];
    int64_t *picks = task_array(task, (size_t)n, sizeof *picks);
    if (!picks)
        return NULL;
    view_load_row(&job->index, 0, 0, ACL_INT64, picks);
    for (int64_t i = 0; i < n; i++)
        if (picks[i] < 0 || picks[i] >= length) {
            task->status = npu_error(ACL_ERROR_RT_AICORE_EXCEPTION, "index-range", task->call,
                                     "element %" PRId64 " of index is %" PRId64
                                     ", but axis %d of self has length %" PRId64 " in shape %s",
                                     i, picks[i], job->axis, length, VIEW_TEXT(&job->table));
            return NULL;
        }
    return picks;
}

static void run_indexing(const void *context, struct task *task) {
    const struct indexing *job = context;
    const int64_t *picks = load_picks(task, job);
    if (!picks || !view_count(&job->slices))
        return;
    bool is_direct = view_is_dense_from(&job->slices, 0) && !view_meets(&job->slices, &job->table);
    struct view slices =
        is_direct ? job->slices : map_temporary(task, job->table.type, &job->slices);
    if (job->scatters)
        map_copy(task, &slices, &job->slices);
    if (task->status)
        return;
    int64_t n_inner = view_count_axes(&job->table, job->axis + 1, job->table.rank);
    struct transfer transfer = {job, picks, view_count(&job->index), view_address(&slices, 0),
                                (size_t)n_inner * type_bytes(slices.type)};
    task_spread(task, view_count(&slices) / n_inner, job->scatters ? 0 : n_inner, 0,
                transfer_slices, &transfer);
    if (!job->scatters)
        map_copy(task, &job->slices, &slices);
}

/* The table's shape, with the index's in place of the axis. */
static struct view shape_of_slices(struct plan *plan, const struct indexing *job) {
    struct view shape = job->table;
    if (!PLAN_CHECK(plan, shape.rank - 1 + job->index.rank <= NPU_MAX_RANK, "shape",
                    "self has rank %d and index %d, so the result would have more than %d axes",
                    shape.rank, job->index.rank, NPU_MAX_RANK))
        return shape;
    view_remove_axis(&shape, job->axis);
    for (int i = 0; i < job->index.rank; i++)
        view_insert_axis(&shape, job->axis + i, job->index.shape[i], 0);
    return shape;
}

/* An index that is a list has rank 1, or rank 0 for one pick. */
static struct view plan_picks(struct plan *plan, struct indexing *job, int64_t dim,
                              const aclTensor *index, bool is_list) {
    plan_rank(plan, "self", &job->table, 1, NPU_MAX_RANK);
    operator_ensure_axis(&job->table);
    job->axis = plan_axis(plan, "dim", dim, job->table.rank);
    job->index = plan_input(plan, "index", index, TYPES_INDEX);
    if (is_list && plan_rank(plan, "index", &job->index, 0, 1))
        operator_ensure_axis(&job->index);
    return shape_of_slices(plan, job);
}

static aclnnStatus gather(struct phase phase, bool is_list, const aclTensor *self, int64_t dim,
                          const aclTensor *index, const aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, phase.call);
    struct indexing job = {plan_input(&plan, "self", self, TYPES_STORED)};
    struct view shape = plan_picks(&plan, &job, dim, index, is_list);
    job.slices = operator_output(&plan, "out", out, operator_type_of(&job.table), &shape);
    return FINISH(phase, run_indexing, job);
}

OPERATOR(GatherV2, const aclTensor *self, int64_t dim, const aclTensor *index, aclTensor *out) {
    return gather(PHASE, false, self, dim, index, out);
}

OPERATOR(IndexSelect, const aclTensor *self, int64_t dim, const aclTensor *index, aclTensor *out) {
    return gather(PHASE, true, self, dim, index, out);
}

OPERATOR(InplaceIndexCopy, aclTensor *self, int64_t dim, const aclTensor *index,
         const aclTensor *source) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct indexing job = {plan_output(&plan, "self", self, TYPES_STORED), .scatters = true};
    struct view shape = plan_picks(&plan, &job, dim, index, true);
    job.slices = plan_input(&plan, "source", source, operator_type_of(&job.table));
    plan_shape(&plan, "source", &job.slices, shape.rank, shape.shape);
    return FINISH(PHASE, run_indexing, job);
}

struct index_fill {
    struct view table;
    struct int_array picks;
    struct scalar value;
    int axis;
};

static void run_index_fill(const void *context, struct task *task) {
    const struct index_fill *job = context;
    for (size_t i = 0; i < job->picks.n; i++) {
        struct view slice = job->table;
        int64_t pick = job->picks.values[i];
        view_narrow(&slice, job->axis, pick < 0 ? pick + slice.shape[job->axis] : pick, 1);
        map_fill(task, &slice, job->value);
    }
}

OPERATOR(InplaceIndexFillTensor, aclTensor *self, int64_t dim, const aclIntArray *index,
         const aclScalar *value) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct index_fill job = {plan_output(&plan, "self", self, TYPES_STORED)};
    operator_ensure_axis(&job.table);
    job.axis = plan_axis(&plan, "dim", dim, job.table.rank);
    job.picks = plan_ints(&plan, "index", index);
    job.value = plan_scalar(&plan, "value", value);
    int64_t length = job.table.shape[job.axis];
    for (size_t i = 0; i < job.picks.n; i++)
        PLAN_CHECK(&plan, job.picks.values[i] >= -length && job.picks.values[i] < length,
                   "index-range",
                   "element %zu of index is %" PRId64 ", but axis %d of self has length %" PRId64,
                   i, job.picks.values[i], job.axis, length);
    return FINISH(PHASE, run_index_fill, job);
}
