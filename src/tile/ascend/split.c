/* split: gives each of a group's two vector cores half of the vector work. Both compute a tile that
 * is not split, and only the first stores it. If no tile can be split, the first core does all.
 *
 * Where all stores of a split tile end at one extent that is known only at run time, the halves
 * meet in the middle of that, and not of the tile. */
#include "tile/ascend/axes.h"
#include "tile/ascend/overlap.h"
#include "tile/ascend/piece.h"

#include "ops/fmath.h"

enum {
    DEEPEST_INDEX = 6
};

struct splitter {
    struct tile_program *program;
    size_t *axes, n_values;
    struct tile_value *core;
    struct tile_value *end, *middle; /* of the extent that all stores share; or NULL */
};

static bool is_index(const struct tile_value *value, size_t depth) {
    const struct tile_op *op = value->op;
    if (tile_is_scalar(value))
        return true;
    bool is = op && depth < DEEPEST_INDEX && !value->space &&
              (op->opcode == TILE_IOTA || op->opcode == TILE_VIEW || tile_is_elementwise(op));
    for (size_t i = 0; is && i < op->n_operands; i++)
        is = is_index(op->operands[i], depth + 1);
    return is;
}

static struct tile_value *repeated(struct tile_builder *b, struct tile_value *value) {
    struct tile_value *operands[3];
    if (tile_is_scalar(value))
        return value;
    for (size_t i = 0; i < value->op->n_operands; i++)
        operands[i] = repeated(b, value->op->operands[i]);
    return tile_repeat(b, value->op, operands);
}

/* One range of indices often serves for both rows and columns, and would tie them together. */
static void untie_indices(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    const struct tile_op *owner = op->parent->owner;
    for (size_t i = 0; i < op->n_operands && !tile_is_block_access(op); i++) {
        struct tile_value *operand = op->operands[i];
        bool is_stored = tile_is_block_access(owner) && operand == owner->operands[ACCESS_VALUE];
        if (!is_stored && is_index(operand, op->opcode == TILE_VIEW ? 0 : DEEPEST_INDEX - 1))
            op->operands[i] = repeated(b, operand);
    }
}

static size_t axis_of(const struct splitter *s, const struct tile_value *value) {
    return value->id < s->n_values ? s->axes[value->id] : SIZE_MAX;
}

static void halve_types(struct splitter *s, struct tile_value **values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        const struct tile_shape **shape = &values[i]->type.shape;
        size_t axis = axis_of(s, values[i]);
        if (axis != SIZE_MAX)
            *shape = tile_resized(s->program, *shape, axis, (*shape)->dims[axis] / 2);
    }
}

static void halve_op(struct tile_op *op, void *s) {
    halve_types(s, op->results, op->n_results);
    for (size_t i = 0; i < op->n_blocks; i++)
        halve_types(s, op->blocks[i]->arguments, op->blocks[i]->n_arguments);
}

/* Where this core's half of a tile begins along its axis, times a stride. */
static struct tile_value *start_of(struct splitter *s, struct tile_builder *b,
                                   const struct tile_value *half, int64_t stride) {
    struct tile_value *middle =
        s->middle ? s->middle
                  : tile_constant(b, TILE_I32, half->type.shape->dims[axis_of(s, half)]);
    return tile_binary(b, TILE_MUL, s->core, tile_immediate(b, TILE_MUL, middle, stride));
}

static void drop_unit_strides(struct tile_op *op, const struct tile_shape *shape) {
    for (size_t axis = 0; axis < shape->rank; axis++)
        op->attributes[1 + axis] *= shape->dims[axis] > 1;
}

static void split_view(struct tile_op *op) {
    const struct tile_projection *p = op->note;
    const struct tile_shape *from = op->operands[0]->type.shape, *to = op->results[0]->type.shape;
    op->attributes[0] = 0;
    for (size_t axis = 0; axis < from->rank; axis++)
        op->attributes[0] += p->starts[axis] * from->strides[axis];
    for (size_t own = 0; own < to->rank; own++)
        op->attributes[1 + own] = p->steps[own] * from->strides[p->axes[own]];
    drop_unit_strides(op, to);
}

static void split_iota(struct splitter *s, struct tile_builder *b, struct tile_op *op) {
    struct tile_value *half = op->results[0];
    struct tile_layout layout = tile_layout_of(op);
    struct tile_value *start = start_of(s, b, half, layout.strides[axis_of(s, half)]);
    tile_replace(
        op, TILE_VALUES(tile_binary(b, TILE_ADD, tile_iota(b, half->type.shape, layout), start)));
}

static void split_copy_in(struct splitter *s, struct tile_builder *b, struct tile_op *op) {
    struct tile_value *half = op->results[0], *whole = op->operands[0];
    const struct tile_op *view = tile_defined_by(whole, TILE_VIEW);
    struct tile_layout layout = view ? tile_layout_of(view) : tile_dense_layout(whole->type.shape);
    struct tile_value *shift = start_of(s, b, half, layout.strides[axis_of(s, half)]);
    if (view && view->n_operands > 1)
        shift = tile_binary(b, TILE_ADD, shift, view->operands[1]);
    op->operands[0] =
        make_window(b, view ? view->operands[0] : whole, half->type.shape, layout, shift);
}

static void split_copy_out(struct splitter *s, struct tile_builder *b, struct tile_op *op,
                           struct tile_value *half, size_t axis) {
    struct tile_value *whole = op->results[0];
    struct tile_layout layout = tile_dense_layout(whole->type.shape);
    struct tile_value *shift =
        tile_immediate(b, TILE_MUL, s->core, half->type.shape->dims[axis] * layout.strides[axis]);
    whole = make_undefined(b, whole->type, whole->space);
    tile_replace(op, TILE_VALUES(make_insert(b, whole, half, layout, shift)));
}

/* Each core leaves its 16 partial results in the workspace, and both finish the reduction. */
static void split_reduced_axis(struct splitter *s, struct tile_builder *b, struct tile_op *op) {
    struct tile_op *first = tile_clone(b, op, &(struct tile_map){0});
    struct tile_type type = op->operands[0]->type;
    type.shape = tile_resized(s->program, type.shape, (size_t)op->attributes[0], SUM_LANES);
    first->results[0]->type = type;
    tile_add_attribute(s->program, first, SUM_LANES);
    struct tile_value *partials = tile_insert(b, first), *halves[CHIP_VECTOR_CORES];
    struct tile_type both = {type.element, tile_widened(s->program, type.shape, 0, 2)};
    struct tile_layout layout = tile_dense_layout(type.shape);
    struct tile_value *shift = tile_immediate(b, TILE_MUL, s->core, (int64_t)type.shape->count);
    struct tile_value *board =
        make_insert(b, make_undefined(b, both, TILE_GM), partials, layout, shift);
    for (size_t core = 0; core < CHIP_VECTOR_CORES; core++) {
        layout.offset = (int64_t)(core * type.shape->count);
        halves[core] = make_copy(b, make_window(b, board, type.shape, layout, NULL), NULL, TILE_UB);
    }
    tile_apply(b, op->blocks[0], halves, op->operands);
}

/* The first core stops where the second begins. If the guard fails, that is where its half ends. */
static void stop_at_middle(struct splitter *s, struct tile_builder *b, struct tile_op *store,
                           size_t axis) {
    struct tile_value **end = &store->operands[tile_block_operand(store, TILE_END, axis)];
    *end = tile_binary(b, TILE_MIN, *end, tile_cast(b, TILE_CONVERT, s->middle, TILE_I64));
}

static bool leaves_ub(const struct tile_op *op) {
    if (op->opcode == TILE_COPY || op->opcode == TILE_INSERT)
        return op->results[0]->space && is_in_ub(op->operands[op->opcode == TILE_INSERT]);
    if (op->opcode == TILE_STORE_BLOCK)
        return !tile_accessed(op)->space;
    return op->opcode == TILE_STORE || (works_in_workspace(op) && op->results[0]->space);
}

/* The tile in UB that an operation moves in or out, or else makes. NULL if there is none. */
static struct tile_value *subject_of(const struct tile_op *op) {
    if (tile_is_block_access(op))
        return tile_accessed(op);
    if (op->opcode == TILE_REDUCE || (op->opcode == TILE_COPY && op->results[0]->space))
        return op->operands[0];
    return op->opcode == TILE_INSERT ? op->operands[1] : op->n_results ? op->results[0] : NULL;
}

/* The axis is in a note, which outlasts the replacement of operands. */
static void note_axis(struct tile_op *op, void *context) {
    struct splitter *s = context;
    struct tile_value *subject = subject_of(op);
    if (op->opcode != TILE_VIEW && subject && axis_of(s, subject) != SIZE_MAX)
        op->note = &s->axes[subject->id];
}

static void split_op(struct tile_builder *b, struct tile_op *op, void *context) {
    struct splitter *s = context;
    if (!op->note) {
        op->core = !is_inner(op) && leaves_ub(op) ? CORE_VECTOR0 : op->core;
        return;
    }
    if (op->opcode == TILE_VIEW) {
        split_view(op);
        return;
    }
    size_t axis = *(size_t *)op->note;
    struct tile_value *half = subject_of(op);
    struct tile_value *middle =
        s->middle ? s->middle : tile_constant(b, TILE_I32, half->type.shape->dims[axis]);
    struct tile_value *start = tile_binary(b, TILE_MUL, s->core, middle);
    if (op->opcode == TILE_IOTA) {
        split_iota(s, b, op);
    } else if (op->opcode == TILE_LOAD_BLOCK) {
        move_access(b, op, axis, start);
    } else if (op->opcode == TILE_STORE_BLOCK) {
        struct tile_value *lie_apart = halves_lie_apart(b, op, axis);
        move_access(b, op, axis, start);
        if (s->middle)
            stop_at_middle(s, b, op, axis);
        take_turns(b, op, axis, lie_apart, s->core);
    } else if (op->opcode == TILE_COPY && is_in_ub(op->results[0])) {
        split_copy_in(s, b, op);
    } else if (op->opcode == TILE_COPY) {
        split_copy_out(s, b, op, half, axis);
    } else if (op->opcode == TILE_INSERT) {
        op->operands[2] = tile_binary(b, TILE_ADD, op->operands[2],
                                      tile_immediate(b, TILE_MUL, start, op->attributes[1 + axis]));
        drop_unit_strides(op, half->type.shape);
    } else if (op->opcode == TILE_REDUCE && axis == (size_t)op->attributes[0]) {
        split_reduced_axis(s, b, op);
    }
}

/* What decides between a fixed middle and one that follows the stores' extent. */
struct census {
    struct splitter *splitter;
    struct tile_op *first, *store; /* the first that needs the middle, and a store */
    int64_t extent;
    bool is_fixed;
};

static void count_in(struct tile_op *op, void *context) {
    struct census *c = context;
    if (!op->note || op->opcode == TILE_VIEW || tile_is_elementwise(op) || is_control(op))
        return;
    size_t axis = *(size_t *)op->note;
    int64_t extent = subject_of(op)->type.shape->dims[axis];
    c->first = c->first ? c->first : op;
    c->is_fixed |= (c->extent && c->extent != extent) ||
                   (op->opcode != TILE_STORE_BLOCK && leaves_ub(op)) ||
                   (op->opcode == TILE_REDUCE && axis == (size_t)op->attributes[0]);
    c->extent = extent;
    if (op->opcode != TILE_STORE_BLOCK)
        return;
    struct tile_value *end = op->operands[tile_block_operand(op, TILE_END, axis)];
    c->is_fixed |= c->store && (c->splitter->end != end ||
                                c->store->operands[ACCESS_MASK] != op->operands[ACCESS_MASK]);
    c->splitter->end = end;
    c->store = op;
}

/* Moves a scalar's arithmetic before `anchor`. False if it depends on what cannot move. */
static bool make_visible(struct tile_value *value, struct tile_op *anchor) {
    struct tile_op *op = value->op, *level = tile_enclosing(anchor, tile_home(value));
    if (level && (!op || op->id < level->id))
        return true;
    if (!op || !tile_is_pure(op) || !tile_is_scalar(value))
        return false;
    for (size_t i = 0; i < op->n_operands; i++)
        if (!make_visible(op->operands[i], anchor))
            return false;
    tile_move(op, anchor->parent, anchor);
    op->id = 0;
    return true;
}

static void find_middle(struct splitter *s) {
    struct census c = {s};
    int64_t bits;
    tile_visit_block(s->program->body, count_in, &c);
    struct tile_op *anchor = c.store ? tile_enclosing(c.first, c.store->parent) : NULL;
    if (c.is_fixed || !anchor || c.store->parent->owner->parent->owner ||
        tile_is_constant(s->end, &bits) || !make_visible(s->end, anchor) ||
        !make_visible(c.store->operands[ACCESS_MASK], anchor))
        return;
    struct tile_builder b = tile_builder_before(s->program, anchor);
    struct tile_value *n = tile_immediate(&b, TILE_MAX, s->end, 0);
    n = tile_cast(&b, TILE_CONVERT, tile_immediate(&b, TILE_MIN, n, c.extent), TILE_I32);
    n = tile_select(&b, c.store->operands[ACCESS_MASK], n, tile_constant(&b, TILE_I32, c.extent));
    s->middle = tile_immediate(&b, TILE_SHR, tile_immediate(&b, TILE_ADD, n, 1), 1);
}

static void find_dot(struct tile_op *op, void *has_dot) {
    *(bool *)has_dot |= op->opcode == TILE_DOT;
}

/* Without a dot, each vector core runs programs of its own. */
static bool may_split(struct tile_program *program) {
    bool has_dot = false, has_atomic = false;
    tile_visit_block(program->body, find_dot, &has_dot);
    TILE_EACH_OP (op, program->body)
        has_atomic |= tile_traits(op) & (TILE_SPEAKS | TILE_IS_ATOMIC);
    return has_dot && !has_atomic && program->plan->choices.splits;
}

void ascend_split(struct tile_program *program) {
    if (!may_split(program))
        return;
    tile_rewrite(program, program->body, untie_indices, NULL);
    tile_sweep(program);
    struct splitter s = {program, choose_split_axes(program)};
    if (!s.axes)
        return;
    s.n_values = program->n_values;
    tile_visit_block(program->body, note_axis, &s);
    find_middle(&s);
    struct tile_builder b = {program, program->body, program->body->first};
    struct tile_op *core = tile_new_op(&b, TILE_SUB_CORE, 0, NULL);
    tile_add_result(program, core, (struct tile_type){TILE_I32, program->scalar});
    s.core = tile_insert(&b, core);
    tile_visit_block(program->body, halve_op, &s);
    tile_rewrite(program, program->body, split_op, &s);
    tile_sweep(program);
    program->plan->is_split = true;
}
