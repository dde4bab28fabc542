/* The operators that assemble their output from several copies and fills. */
#include "opapi/general/operator.h"

struct pieces {
    struct view x, out;
    int64_t amounts[NPU_MAX_RANK]; /* for each axis: repeats, a shift or the padding before */
    struct scalar value;
    int64_t diagonal;
    bool is_interleaved, is_flat, is_upper;
};

static struct view part_of(struct view view, int axis, int64_t start, int64_t length) {
    view_narrow(&view, axis, start, length);
    return view;
}

static int64_t clamp(int64_t value, int64_t lowest, int64_t highest) {
    return value < lowest ? lowest : value > highest ? highest : value;
}

/* ---- Cat ---- */

struct cat {
    struct view_list parts;
    struct view out;
    int axis;
};

static void run_cat(const void *job, struct task *task) {
    const struct cat *cat = job;
    bool needs_temporary = false;
    for (size_t i = 0; i < cat->parts.n; i++)
        needs_temporary |= view_meets(&cat->parts.views[i], &cat->out);
    struct view whole = needs_temporary ? map_temporary(task, cat->out.type, &cat->out) : cat->out;
    int64_t start = 0;
    for (size_t i = 0; i < cat->parts.n; i++) {
        const struct view *part = &cat->parts.views[i];
        if (!view_count(part))
            continue;
        struct view to = part_of(whole, cat->axis, start, part->shape[cat->axis]);
        map_copy(task, &to, part);
        start += part->shape[cat->axis];
    }
    map_copy(task, &cat->out, &whole);
}

OPERATOR(Cat, const aclTensorList *tensors, int64_t dim, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct cat job = {plan_inputs(&plan, "an item of tensors", tensors, TYPES_STORED)};
    PLAN_CHECK(&plan, job.parts.n > 0, "parameter", "the list of tensors is empty");
    job.out = plan_output(&plan, "out", out, TYPES_STORED);
    plan_rank(&plan, "out", &job.out, 1, NPU_MAX_RANK);
    job.axis = plan_axis(&plan, "dim", dim, job.out.rank);
    int64_t total = 0;
    for (size_t i = 0; i < job.parts.n && plan_ok(&plan); i++) {
        const struct view *part = &job.parts.views[i];
        if (part->rank == 1 && !part->shape[0]) /* as in PyTorch, this joins any shape */
            continue;
        struct view slot = part_of(job.out, job.axis, 0, part->shape[job.axis]);
        PLAN_CHECK(&plan, view_has_shape(part, slot.rank, slot.shape), "shape",
                   "item %zu of tensors has shape %s, but may differ from out's %s only in axis %d",
                   i, VIEW_TEXT(part), VIEW_TEXT(&job.out), job.axis);
        total = clamp(total + part->shape[job.axis], 0, PLAN_MAX_ELEMENTS + 1);
    }
    struct view whole = part_of(job.out, job.axis, 0, total);
    plan_shape(&plan, "out", &job.out, whole.rank, whole.shape);
    return FINISH(PHASE, run_cat, job);
}

/* ---- Repeats ---- */

/* The repeats of each axis become an axis of their own, or a loop when no axis is left. */
static void repeat_axes(struct task *task, const struct pieces *job, struct view to,
                        struct view from, int axis) {
    while (axis >= 0 && job->amounts[axis] == 1)
        axis--;
    if (axis < 0) {
        map_copy(task, &to, &from);
        return;
    }
    int64_t repeats = job->amounts[axis];
    int64_t step = to.strides[axis] * (job->is_interleaved ? 1 : from.shape[axis]);
    to.shape[axis] = from.shape[axis];
    to.strides[axis] *= job->is_interleaved ? repeats : 1;
    if (to.rank < NPU_MAX_RANK) {
        view_insert_axis(&to, to.rank, repeats, step);
        view_insert_axis(&from, from.rank, repeats, 0);
        repeats = 1;
    }
    for (int64_t i = 0; i < repeats; i++, to.offset += step)
        repeat_axes(task, job, to, from, axis - 1);
}

static void run_repeat(const void *job, struct task *task) {
    const struct pieces *pieces = job;
    struct view x = pieces->x;
    map_detach(task, &x, &pieces->out);
    repeat_axes(task, pieces, pieces->out, x, x.rank - 1);
}

static void plan_repeated(struct plan *plan, struct pieces *job, const aclTensor *out) {
    struct view repeated = job->x;
    for (int i = 0; i < repeated.rank; i++)
        PLAN_CHECK(plan,
                   job->amounts[i] >= 0 && !__builtin_mul_overflow(job->x.shape[i], job->amounts[i],
                                                                   &repeated.shape[i]),
                   "parameter", "axis %d cannot have %" PRId64 " repeats", i, job->amounts[i]);
    job->out = operator_output(plan, "out", out, operator_type_of(&job->x), &repeated);
}

OPERATOR(Repeat, const aclTensor *self, const aclIntArray *repeats, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct pieces job = {plan_input(&plan, "self", self, TYPES_STORED)};
    struct int_array counts = plan_ints(&plan, "repeats", repeats);
    if (PLAN_CHECK(&plan, counts.n >= (size_t)job.x.rank && counts.n <= NPU_MAX_RANK, "parameter",
                   "repeats has %zu values, but must have from self's rank of %d to %d", counts.n,
                   job.x.rank, NPU_MAX_RANK)) {
        while ((size_t)job.x.rank < counts.n)
            view_insert_axis(&job.x, 0, 1, 0);
        for (size_t i = 0; i < counts.n; i++)
            job.amounts[i] = counts.values[i];
    }
    plan_repeated(&plan, &job, out);
    return FINISH(PHASE, run_repeat, job);
}

OPERATOR(RepeatInterleaveIntWithDim, const aclTensor *self, int64_t repeats, int64_t dim,
         int64_t outputSize, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct pieces job = {plan_input(&plan, "self", self, TYPES_STORED), .is_interleaved = true};
    operator_ensure_axis(&job.x);
    int axis = plan_axis(&plan, "dim", dim, job.x.rank);
    for (int i = 0; i < job.x.rank; i++)
        job.amounts[i] = i == axis ? repeats : 1;
    plan_repeated(&plan, &job, out);
    PLAN_CHECK(&plan, outputSize == job.out.shape[axis], "parameter",
               "outputSize is %" PRId64 ", but the repeated axis has length %" PRId64, outputSize,
               job.out.shape[axis]);
    return FINISH(PHASE, run_repeat, job);
}

/* ---- Roll ---- */

static void roll_axes(struct task *task, const int64_t *shifts, struct view to, struct view from,
                      int axis) {
    if (axis == to.rank) {
        map_copy(task, &to, &from);
        return;
    }
    int64_t shift = shifts[axis], rest = to.shape[axis] - shift;
    roll_axes(task, shifts, part_of(to, axis, shift, rest), part_of(from, axis, 0, rest), axis + 1);
    if (shift)
        roll_axes(task, shifts, part_of(to, axis, 0, shift), part_of(from, axis, rest, shift),
                  axis + 1);
}

static void run_roll(const void *job, struct task *task) {
    const struct pieces *pieces = job;
    struct view x = pieces->x;
    if (!pieces->is_flat) {
        map_detach(task, &x, &pieces->out);
        roll_axes(task, pieces->amounts, pieces->out, x, 0);
        return;
    }
    int64_t n = view_count(&x);
    struct view before = map_temporary(task, x.type, &x), after = map_temporary(task, x.type, &x);
    map_copy(task, &before, &x);
    roll_axes(task, pieces->amounts, view_dense(after.data, x.type, 1, &n),
              view_dense(before.data, x.type, 1, &n), 0);
    map_copy(task, &pieces->out, &after);
}

OPERATOR(Roll, const aclTensor *self, const aclIntArray *shifts, const aclIntArray *dims,
         aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct pieces job = {plan_input(&plan, "self", self, TYPES_STORED)};
    struct int_array steps = plan_ints(&plan, "shifts", shifts);
    struct int_array axes = plan_ints(&plan, "dims", dims);
    job.is_flat = !axes.n;
    PLAN_CHECK(&plan, steps.n == max_size(axes.n, 1), "parameter",
               "shifts has %zu values, but must have %zu", steps.n, max_size(axes.n, 1));
    for (size_t i = 0; i < steps.n && plan_ok(&plan); i++) {
        int axis = axes.n ? plan_axis(&plan, "a value of dims", axes.values[i], job.x.rank) : 0;
        int64_t length = job.is_flat ? view_count(&job.x) : job.x.shape[axis];
        if (length)
            job.amounts[axis] = (job.amounts[axis] + steps.values[i] % length + length) % length;
    }
    job.out = operator_output(&plan, "out", out, operator_type_of(&job.x), &job.x);
    return FINISH(PHASE, run_roll, job);
}

/* ---- Padding ---- */

/* Negative padding cuts. */
static void copy_inside_padding(struct task *task, const struct pieces *job, struct view x) {
    struct view to = job->out;
    for (int i = 0; i < x.rank; i++) {
        int64_t start = clamp(job->amounts[i], 0, to.shape[i]);
        int64_t end = clamp(job->amounts[i] + x.shape[i], 0, to.shape[i]);
        if (start == end)
            return;
        view_narrow(&to, i, start, end - start);
        view_narrow(&x, i, start - job->amounts[i], end - start);
    }
    map_copy(task, &to, &x);
}

static void run_constant_pad(const void *job, struct task *task) {
    const struct pieces *pieces = job;
    struct view x = pieces->x;
    map_detach(task, &x, &pieces->out);
    map_fill(task, &pieces->out, pieces->value);
    copy_inside_padding(task, pieces, x);
}

static void run_reflection_pad(const void *job, struct task *task) {
    const struct pieces *pieces = job;
    struct view x = pieces->x;
    map_detach(task, &x, &pieces->out);
    copy_inside_padding(task, pieces, x);
    int last = x.rank - 1;
    for (int64_t i = 0; i < pieces->out.shape[last]; i++) {
        int64_t at = i - pieces->amounts[last], length = x.shape[last];
        if (at >= 0 && at < length)
            continue;
        struct view to = part_of(pieces->out, last, i, 1);
        struct view from = part_of(x, last, at < 0 ? -at : 2 * (length - 1) - at, 1);
        map_copy(task, &to, &from);
    }
}

static void plan_padded(struct plan *plan, struct pieces *job, struct int_array pad,
                        const aclTensor *out) {
    struct view padded = job->x;
    PLAN_CHECK(plan, pad.n % 2 == 0 && pad.n <= 2 * (size_t)padded.rank, "parameter",
               "the padding has %zu values, but must have pairs for at most %d axes", pad.n,
               padded.rank);
    for (size_t i = 0; i < pad.n && plan_ok(plan); i++) {
        int axis = padded.rank - 1 - (int)(i / 2);
        int64_t amount = clamp(pad.values[i], -2 * PLAN_MAX_ELEMENTS, 2 * PLAN_MAX_ELEMENTS);
        padded.shape[axis] += amount;
        if (i % 2 == 0)
            job->amounts[axis] = amount;
        PLAN_CHECK(plan, amount == pad.values[i] && (i % 2 == 0 || padded.shape[axis] >= 0),
                   "parameter", "axis %d of shape %s cannot have padding of %" PRId64, axis,
                   VIEW_TEXT(&job->x), pad.values[i]);
    }
    job->out = operator_output(plan, "out", out, operator_type_of(&job->x), &padded);
}

OPERATOR(ConstantPadNd, const aclTensor *self, const aclIntArray *pad, const aclScalar *value,
         aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct pieces job = {plan_input(&plan, "self", self, TYPES_STORED)};
    job.value = plan_scalar(&plan, "value", value);
    plan_padded(&plan, &job, plan_ints(&plan, "pad", pad), out);
    return FINISH(PHASE, run_constant_pad, job);
}

OPERATOR(ReflectionPad1d, const aclTensor *self, const aclIntArray *padding, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct pieces job = {plan_input(&plan, "self", self, TYPES_STORED)};
    struct int_array pad = plan_ints(&plan, "padding", padding);
    plan_rank(&plan, "self", &job.x, 2, 3);
    PLAN_CHECK(&plan, pad.n == 2, "parameter", "padding has %zu values, but must have 2", pad.n);
    for (size_t i = 0; i < pad.n; i++)
        PLAN_CHECK(&plan, pad.values[i] < job.x.shape[job.x.rank - 1], "parameter",
                   "padding of %" PRId64 " must be less than the last axis of self's shape %s",
                   pad.values[i], VIEW_TEXT(&job.x));
    plan_padded(&plan, &job, pad, out);
    return FINISH(PHASE, run_reflection_pad, job);
}

/* ---- Triangles ---- */

static void run_triangle(const void *job, struct task *task) {
    const struct pieces *pieces = job;
    const struct view *out = &pieces->out;
    map_copy(task, out, &pieces->x);
    int64_t n_columns = out->shape[out->rank - 1];
    for (int64_t row = 0; row < out->shape[out->rank - 2]; row++) {
        int64_t edge = clamp(row + pieces->diagonal + !pieces->is_upper, 0, n_columns);
        struct view zeros = part_of(*out, out->rank - 2, row, 1);
        view_narrow(&zeros, out->rank - 1, pieces->is_upper ? 0 : edge,
                    pieces->is_upper ? edge : n_columns - edge);
        map_fill(task, &zeros, (struct scalar){0});
    }
}

static aclnnStatus triangle(struct phase phase, bool is_upper, const aclTensor *self,
                            int64_t diagonal, const aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, phase.call);
    struct pieces job = {plan_input(&plan, "self", self, TYPES_STORED), .is_upper = is_upper};
    plan_rank(&plan, "self", &job.x, 2, NPU_MAX_RANK);
    job.diagonal = clamp(diagonal, -PLAN_MAX_ELEMENTS, PLAN_MAX_ELEMENTS);
    job.out =
        operator_output(&plan, self == out ? "self" : "out", out, operator_type_of(&job.x), &job.x);
    return FINISH(phase, run_triangle, job);
}

OPERATOR(Tril, const aclTensor *self, int64_t diagonal, aclTensor *out) {
    return triangle(PHASE, false, self, diagonal, out);
}

OPERATOR(Triu, const aclTensor *self, int64_t diagonal, aclTensor *out) {
    return triangle(PHASE, true, self, diagonal, out);
}

OPERATOR(InplaceTriu, aclTensor *self, int64_t diagonal) {
    return triangle(PHASE, true, self, diagonal, self);
}
