#include "tile/passes/affine.h"

#include <stdlib.h>

struct analysis {
    struct tile_builder *b;
    const struct tile_op *op;
    const struct tile_shape *shape;
};

/* The same numbers in i64, where nothing that follows can overflow. */
struct exact {
    struct affine form;
    struct tile_value *lowest, *highest;
};

static struct tile_value *both(struct tile_builder *b, struct tile_value *x, struct tile_value *y) {
    return x == y ? x : tile_binary(b, TILE_AND, x, y);
}

static void demand(struct tile_builder *b, struct tile_value **guard, struct tile_value *low,
                   enum tile_opcode comparison, struct tile_value *high) {
    *guard = both(b, *guard, tile_binary(b, comparison, low, high));
}

static struct tile_value *wide(struct tile_builder *b, int64_t number) {
    return tile_constant(b, TILE_I64, number);
}

static struct affine *uniform(struct tile_builder *b, struct tile_value *offset) {
    struct affine *form = TILE_NEW(b->program, struct affine, 1);
    struct tile_value *zero = tile_constant(b, offset->type.element, 0);
    *form = (struct affine){tile_constant(b, TILE_I1, 1), offset};
    for (size_t axis = 0; axis < TILE_MAX_RANK; axis++)
        form->strides[axis] = zero;
    return form;
}

static struct affine *copy_of(struct tile_builder *b, const struct affine *form) {
    struct affine *copy = TILE_NEW(b->program, struct affine, 1);
    *copy = *form;
    return copy;
}

const struct affine *affine_of(struct tile_builder *b, struct tile_value *value) {
    enum tile_element element = value->type.element;
    if (element == TILE_I1 || tile_is_float(element))
        return NULL;
    if (!tile_is_scalar(value))
        return value->note;
    return uniform(b, tile_cast(b, TILE_BITCAST, value, tile_bits_element(element)));
}

const struct box *box_of(struct tile_builder *b, struct tile_value *value) {
    if (value->type.element != TILE_I1 || !tile_is_scalar(value))
        return value->type.element == TILE_I1 ? value->note : NULL;
    struct box *box = TILE_NEW(b->program, struct box, 1);
    *box = (struct box){tile_constant(b, TILE_I1, 1), value};
    return box;
}

static bool is_uniform(const struct analysis *a, const struct affine *form) {
    for (size_t axis = 0; axis < a->shape->rank; axis++)
        if (!tile_equals(form->strides[axis], 0))
            return false;
    return true;
}

static void find_range(const struct analysis *a, struct exact *x) {
    struct tile_builder *b = a->b;
    x->lowest = x->highest = x->form.offset;
    for (size_t axis = 0; axis < a->shape->rank; axis++) {
        struct tile_value *span =
            tile_immediate(b, TILE_MUL, x->form.strides[axis], a->shape->dims[axis] - 1);
        x->lowest = tile_binary(b, TILE_ADD, x->lowest, tile_immediate(b, TILE_MIN, span, 0));
        x->highest = tile_binary(b, TILE_ADD, x->highest, tile_immediate(b, TILE_MAX, span, 0));
    }
}

static void demand_small(struct tile_builder *b, struct tile_value **guard, struct tile_value *x,
                         unsigned n_bits) {
    demand(b, guard, tile_unary(b, TILE_ABS, x), TILE_ULT, wide(b, (int64_t)1 << n_bits));
}

static struct exact make_exact(const struct analysis *a, const struct affine *form,
                               bool is_unsigned) {
    struct tile_builder *b = a->b;
    unsigned n_bits = tile_elements[form->offset->type.element].n_bits;
    struct exact x = {{form->guard, tile_cast(b, TILE_CONVERT, form->offset, TILE_I64)}};
    for (size_t axis = 0; axis < a->shape->rank; axis++) {
        x.form.strides[axis] = tile_cast(b, TILE_CONVERT, form->strides[axis], TILE_I64);
        if (n_bits == 64)
            demand_small(b, &x.form.guard, x.form.strides[axis], 36);
    }
    find_range(a, &x);
    if (n_bits == 64) {
        demand_small(b, &x.form.guard, x.form.offset, 60);
    } else if (!is_uniform(a, form)) {
        int64_t limit = (int64_t)1 << (n_bits - 1);
        demand(b, &x.form.guard, wide(b, -limit), TILE_LE, x.lowest);
        demand(b, &x.form.guard, x.highest, TILE_LT, wide(b, limit));
    }
    if (is_unsigned)
        demand(b, &x.form.guard, wide(b, 0), TILE_LE, x.lowest);
    return x;
}

static struct affine *sum(const struct analysis *a, enum tile_opcode opcode, const struct affine *x,
                          const struct affine *y) {
    struct affine *form = copy_of(a->b, x);
    form->guard = both(a->b, x->guard, y->guard);
    form->offset = tile_binary(a->b, opcode, x->offset, y->offset);
    for (size_t axis = 0; axis < a->shape->rank; axis++)
        form->strides[axis] = tile_binary(a->b, opcode, x->strides[axis], y->strides[axis]);
    return form;
}

static struct affine *scaled(const struct analysis *a, enum tile_opcode opcode,
                             const struct affine *x, const struct affine *factor) {
    if (!is_uniform(a, factor))
        return NULL;
    struct affine *form = copy_of(a->b, x);
    form->guard = both(a->b, x->guard, factor->guard);
    form->offset = tile_binary(a->b, opcode, x->offset, factor->offset);
    for (size_t axis = 0; axis < a->shape->rank; axis++)
        if (!tile_equals(x->strides[axis], 0))
            form->strides[axis] = tile_binary(a->b, opcode, x->strides[axis], factor->offset);
    return form;
}

static struct affine *converted(const struct analysis *a, const struct affine *x,
                                enum tile_element to, bool is_unsigned) {
    struct affine *form = copy_of(a->b, x);
    if (to > x->offset->type.element)
        *form = make_exact(a, x, is_unsigned).form;
    form->offset = tile_cast(a->b, TILE_CONVERT, form->offset, to);
    for (size_t axis = 0; axis < a->shape->rank; axis++)
        form->strides[axis] = tile_cast(a->b, TILE_CONVERT, form->strides[axis], to);
    return form;
}

/* Holds if the whole tile lies between two neighbouring multiples of the divisor. */
static struct affine *divided(const struct analysis *a, const struct affine *x,
                              const struct affine *divisor, bool wants_rest) {
    struct tile_builder *b = a->b;
    if (!is_uniform(a, divisor))
        return NULL;
    struct exact exact = make_exact(a, x, true);
    struct tile_value *n = tile_cast(b, TILE_CONVERT, divisor->offset, TILE_I64);
    struct tile_value *quotient = tile_binary(b, TILE_DIV, exact.lowest, n);
    struct tile_value *multiple = tile_binary(b, TILE_MUL, quotient, n);
    enum tile_element element = x->offset->type.element;
    struct affine *form =
        uniform(b, tile_cast(b, TILE_CONVERT, wants_rest ? multiple : quotient, element));
    form->guard = both(b, exact.form.guard, divisor->guard);
    demand(b, &form->guard, tile_binary(b, TILE_SUB, exact.highest, multiple), TILE_LT, n);
    return wants_rest ? sum(a, TILE_SUB, x, form) : form;
}

/* y - x, less one if `is_strict`. It is not negative where x is below y. */
static struct exact margin(const struct analysis *a, const struct affine *x, const struct affine *y,
                           bool is_strict) {
    bool is_unsigned = tile_opcodes[a->op->opcode].traits & TILE_IS_UNSIGNED;
    struct exact low = make_exact(a, x, is_unsigned), high = make_exact(a, y, is_unsigned);
    struct exact difference = {*sum(a, TILE_SUB, &high.form, &low.form)};
    difference.form.offset = tile_immediate(a->b, TILE_SUB, difference.form.offset, is_strict);
    find_range(a, &difference);
    return difference;
}

/* Holds if the limit changes nothing. */
static struct affine *clamped(const struct analysis *a, const struct affine *x,
                              const struct affine *limit, bool is_upper) {
    struct exact room = margin(a, is_upper ? x : limit, is_upper ? limit : x, false);
    struct affine *form = copy_of(a->b, x);
    form->guard = room.form.guard;
    demand(a->b, &form->guard, wide(a->b, 0), TILE_LE, room.lowest);
    return form;
}

/* Holds if the condition is true throughout. */
static struct affine *selected(const struct analysis *a, const struct box *condition,
                               const struct affine *x) {
    struct affine *form = copy_of(a->b, x);
    form->guard = both(a->b, x->guard, both(a->b, condition->guard, condition->all));
    for (size_t axis = 0; axis < a->shape->rank; axis++) {
        if (condition->begins[axis])
            demand(a->b, &form->guard, condition->begins[axis], TILE_LE, wide(a->b, 0));
        if (condition->ends[axis])
            demand(a->b, &form->guard, wide(a->b, a->shape->dims[axis]), TILE_LE,
                   condition->ends[axis]);
    }
    return form;
}

static struct affine *viewed(const struct analysis *a, const struct affine *x) {
    struct tile_builder *b = a->b;
    struct tile_projection projection;
    if (!tile_project(a->op, &projection))
        return NULL;
    struct affine *form = uniform(b, x->offset);
    form->guard = x->guard;
    for (size_t axis = 0; axis < a->op->operands[0]->type.shape->rank; axis++)
        form->offset =
            tile_binary(b, TILE_ADD, form->offset,
                        tile_immediate(b, TILE_MUL, x->strides[axis], projection.starts[axis]));
    for (size_t axis = 0; axis < a->shape->rank; axis++)
        if (projection.steps[axis])
            form->strides[axis] = tile_immediate(b, TILE_MUL, x->strides[projection.axes[axis]],
                                                 projection.steps[axis]);
    return form;
}

static struct affine *numbered(const struct analysis *a) {
    struct affine *form = uniform(a->b, tile_constant(a->b, TILE_I32, a->op->attributes[0]));
    for (size_t axis = 0; axis < a->shape->rank; axis++)
        form->strides[axis] = tile_constant(a->b, TILE_I32, a->op->attributes[1 + axis]);
    return form;
}

static struct affine *combined(const struct analysis *a, const struct affine *x,
                               const struct affine *y) {
    enum tile_opcode opcode = a->op->opcode;
    bool swaps = is_uniform(a, x);
    switch (opcode) {
    case TILE_ADD:
    case TILE_SUB:
        return sum(a, opcode, x, y);
    case TILE_MUL:
        return scaled(a, opcode, swaps ? y : x, swaps ? x : y);
    case TILE_SHL:
        return scaled(a, opcode, x, y);
    case TILE_DIV:
    case TILE_UDIV:
    case TILE_REM:
    case TILE_UREM:
        return divided(a, x, y, opcode == TILE_REM || opcode == TILE_UREM);
    case TILE_MIN:
    case TILE_MAX:
        return clamped(a, swaps ? y : x, swaps ? x : y, opcode == TILE_MIN);
    case TILE_ADDPTR:
        return sum(a, TILE_ADD, x,
                   scaled(a, TILE_MUL, converted(a, y, TILE_I64, false),
                          uniform(a->b, wide(a->b, a->op->attributes[0]))));
    default:
        return NULL;
    }
}

static struct affine *describe_numbers(const struct analysis *a) {
    const struct tile_op *op = a->op;
    if (op->opcode == TILE_IOTA)
        return numbered(a);
    const struct affine *x = affine_of(a->b, op->operands[op->opcode == TILE_SELECT]);
    const struct affine *y = op->n_operands == 2 ? affine_of(a->b, op->operands[1]) : NULL;
    const struct box *condition = box_of(a->b, op->operands[0]);
    if (!x)
        return NULL;
    switch (op->opcode) {
    case TILE_VIEW:
        return viewed(a, x);
    case TILE_SELECT:
        return condition ? selected(a, condition, x) : NULL;
    case TILE_BITCAST:
        return copy_of(a->b, x);
    case TILE_CONVERT:
    case TILE_UCONVERT:
        return converted(a, x, op->results[0]->type.element, op->opcode == TILE_UCONVERT);
    default:
        return y ? combined(a, x, y) : NULL;
    }
}

/* A comparison along one axis with a known step cuts that axis. Any other must hold throughout. */
static struct box compared(const struct analysis *a, const struct affine *x,
                           const struct affine *y) {
    struct tile_builder *b = a->b;
    struct exact room = margin(a, x, y, a->op->opcode == TILE_LT || a->op->opcode == TILE_ULT);
    struct box box = {room.form.guard, tile_constant(b, TILE_I1, 1)};
    size_t n_varying = 0, axis = 0;
    for (size_t i = 0; i < a->shape->rank; i++) {
        if (!tile_equals(room.form.strides[i], 0)) {
            n_varying++;
            axis = i;
        }
    }
    int64_t step;
    if (n_varying != 1 || !tile_is_constant(room.form.strides[axis], &step) || step == INT64_MIN) {
        demand(b, n_varying ? &box.guard : &box.all, wide(b, 0), TILE_LE, room.lowest);
        return box;
    }
    /* Division rounds towards zero, which matters only for limits below zero. */
    struct tile_value *size = wide(b, llabs(step)), *offset = room.form.offset;
    struct tile_value *limit = step < 0 ? tile_binary(b, TILE_ADD, offset, size)
                                        : tile_binary(b, TILE_SUB, wide(b, step - 1), offset);
    (step < 0 ? box.ends : box.begins)[axis] = tile_binary(b, TILE_DIV, limit, size);
    return box;
}

static struct tile_value *tighter(struct tile_builder *b, enum tile_opcode opcode,
                                  struct tile_value *x, struct tile_value *y) {
    return x && y ? tile_binary(b, opcode, x, y) : x ? x : y;
}

static struct box intersected(const struct analysis *a, const struct box *x, const struct box *y) {
    struct box box = {both(a->b, x->guard, y->guard)};
    box.all = both(a->b, x->all, y->all);
    for (size_t axis = 0; axis < a->shape->rank; axis++) {
        box.begins[axis] = tighter(a->b, TILE_MAX, x->begins[axis], y->begins[axis]);
        box.ends[axis] = tighter(a->b, TILE_MIN, x->ends[axis], y->ends[axis]);
    }
    return box;
}

/* Each axis with a limit must become one axis of the view, as it is. */
static struct box viewed_box(const struct analysis *a, const struct box *x) {
    struct tile_projection projection;
    struct box box = {x->guard, x->all};
    if (!tile_project(a->op, &projection))
        return (struct box){0};
    for (size_t axis = 0; axis < a->op->operands[0]->type.shape->rank; axis++) {
        size_t n_moving = 0, own = 0;
        for (size_t i = 0; i < a->shape->rank; i++) {
            if (projection.steps[i] && projection.axes[i] == axis) {
                n_moving++;
                own = i;
            }
        }
        if (!x->begins[axis] && !x->ends[axis])
            continue;
        if (n_moving != 1 || projection.steps[own] != 1 || projection.starts[axis] != 0)
            return (struct box){0};
        box.begins[own] = x->begins[axis];
        box.ends[own] = x->ends[axis];
    }
    return box;
}

/* Without a guard if there is none. */
static struct box describe_mask(const struct analysis *a) {
    const struct tile_op *op = a->op;
    struct tile_value *first = op->operands[0], *last = op->operands[op->n_operands - 1];
    if (op->opcode >= TILE_LT && op->opcode <= TILE_ULE) {
        const struct affine *x = affine_of(a->b, first), *y = affine_of(a->b, last);
        return x && y ? compared(a, x, y) : (struct box){0};
    }
    const struct box *x = box_of(a->b, first), *y = box_of(a->b, last);
    if (x && op->opcode == TILE_VIEW)
        return viewed_box(a, x);
    return x && y && op->opcode == TILE_AND ? intersected(a, x, y) : (struct box){0};
}

void affine_describe(struct tile_builder *b, const struct tile_op *op) {
    if (!tile_is_elementwise(op) && op->opcode != TILE_VIEW && op->opcode != TILE_IOTA)
        return;
    struct tile_value *result = op->results[0];
    const struct analysis a = {b, op, result->type.shape};
    if (tile_is_scalar(result) || tile_is_float(result->type.element))
        return;
    if (result->type.element != TILE_I1) {
        struct affine *form = describe_numbers(&a);
        result->note = form && !tile_equals(form->guard, 0) ? form : NULL;
        return;
    }
    struct box box = describe_mask(&a);
    if (box.guard && !tile_equals(box.guard, 0))
        *(struct box *)(result->note = TILE_NEW(b->program, struct box, 1)) = box;
}
