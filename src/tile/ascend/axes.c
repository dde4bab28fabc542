#include "tile/ascend/axes.h"

#include "ops/fmath.h"

/* An axis of a tile, and for the root of a class what is known of that. */
struct axis {
    struct axis *parent;
    size_t n_bytes; /* of its tiles */
    bool is_whole;  /* some operation needs all of it on one core */
    bool is_reduced, is_chosen;
};

struct analysis {
    struct tile_program *program;
    struct tile_value **tiles;
    size_t n_tiles;
};

static struct axis *class_of(struct analysis *a, struct tile_value *tile, size_t index) {
    if (!tile->note) {
        tile->note = TILE_NEW(a->program, struct axis, tile->type.shape->rank);
        *TILE_APPEND(a->program, a->tiles, a->n_tiles) = tile;
    }
    struct axis *axis = (struct axis *)tile->note + index, *root = axis;
    while (root->parent)
        root = root->parent;
    axis->parent = root == axis ? NULL : root;
    return root;
}

static void tie(struct analysis *a, struct tile_value *x, size_t x_axis, struct tile_value *y,
                size_t y_axis) {
    struct axis *kept = class_of(a, x, x_axis), *gone = class_of(a, y, y_axis);
    kept->is_whole |= gone->is_whole;
    kept->is_reduced |= gone->is_reduced;
    gone->parent = gone == kept ? NULL : kept;
}

static void tie_all(struct analysis *a, struct tile_value *x, struct tile_value *y) {
    for (size_t axis = 0; y && is_in_ub(x) && is_in_ub(y) && axis < x->type.shape->rank; axis++)
        tie(a, x, axis, y, axis);
}

static void keep_whole_from(struct analysis *a, struct tile_value *tile, size_t axis) {
    for (; is_in_ub(tile) && axis < tile->type.shape->rank; axis++)
        class_of(a, tile, axis)->is_whole = true;
}

static void keep_whole(struct analysis *a, struct tile_value *tile) {
    keep_whole_from(a, tile, 0);
}

/* Whether each row of the view is made of that row of its source, as when later axes are merged.
 * Its layout then also holds for half of the rows. */
static bool keeps_rows(const struct tile_op *view) {
    const struct tile_shape *from = view->operands[0]->type.shape;
    const struct tile_shape *to = view->results[0]->type.shape;
    int64_t ends[2] = {view->attributes[0], view->attributes[0]};
    for (size_t axis = 1; axis < to->rank; axis++)
        ends[view->attributes[1 + axis] > 0] += view->attributes[1 + axis] * (to->dims[axis] - 1);
    return view->n_operands == 1 && to->dims[0] == from->dims[0] &&
           to->dims[0] > CHIP_VECTOR_CORES && view->attributes[1] == from->strides[0] &&
           ends[0] >= 0 && ends[1] < from->strides[0];
}

static void tie_view(struct analysis *a, struct tile_op *op) {
    struct tile_value *source = op->operands[0], *result = op->results[0];
    struct tile_projection *p = TILE_NEW(a->program, struct tile_projection, 1);
    if (!tile_project(op, p)) {
        size_t n_tied = keeps_rows(op);
        if (n_tied)
            tie(a, source, 0, result, 0);
        keep_whole_from(a, source, n_tied);
        keep_whole_from(a, result, n_tied);
        return;
    }
    op->note = p;
    for (size_t axis = 0; axis < source->type.shape->rank; axis++) {
        bool is_kept = false;
        for (size_t own = 0; own < result->type.shape->rank; own++) {
            if (!p->steps[own] || p->axes[own] != axis)
                continue;
            is_kept = p->steps[own] == 1 &&
                      result->type.shape->dims[own] == source->type.shape->dims[axis];
            tie(a, source, axis, result, own);
        }
        class_of(a, source, axis)->is_whole |= !is_kept;
    }
}

/* The halves' partial results can be joined without changing a bit. */
static bool is_associative(const struct analysis *a, const struct tile_op *reduce) {
    const struct tile_block *block = reduce->blocks[0];
    const struct tile_op *op = block->first;
    if (reduce->n_operands > 1 || op->next != block->last || op->n_operands != 2 ||
        block->last->operands[0] != op->results[0] || op->operands[0] == op->operands[1] ||
        op->operands[0]->block != block || op->operands[1]->block != block)
        return false;
    if (op->opcode == TILE_ADD || op->opcode == TILE_MUL)
        return tile_is_integer(op->results[0]->type.element) ||
               a->program->plan->choices.reassociates;
    return op->opcode == TILE_MIN || op->opcode == TILE_MAX || op->opcode == TILE_UMIN ||
           op->opcode == TILE_UMAX || op->opcode == TILE_MINIMUM || op->opcode == TILE_MAXIMUM ||
           (op->opcode >= TILE_AND && op->opcode <= TILE_XOR);
}

static void tie_fold(struct analysis *a, struct tile_op *op) {
    struct tile_value *first = op->operands[0];
    const struct tile_shape *shape = first->type.shape;
    size_t folded = op->opcode == TILE_REDUCE ? (size_t)op->attributes[0] : shape->rank - 1;
    bool drops_axis = op->results[0]->type.shape->rank < shape->rank;
    for (size_t v = 0; v < op->n_operands; v++) {
        tie_all(a, first, op->operands[v]);
        for (size_t axis = 0; axis < shape->rank; axis++)
            if (axis != folded || !drops_axis)
                tie(a, first, axis, op->results[v], axis - (drops_axis && axis > folded));
    }
    struct axis *axis = class_of(a, first, folded);
    axis->is_reduced = true;
    axis->is_whole |= !drops_axis || !is_associative(a, op) ||
                      shape->dims[folded] < (int64_t)CHIP_VECTOR_CORES * SUM_LANES;
}

static bool is_fallback(const struct tile_op *op) {
    return tile_is_block_access(op->parent->owner);
}

static void tie_op(struct tile_op *op, void *context) {
    struct analysis *a = context;
    bool is_fold = op->opcode == TILE_REDUCE || op->opcode == TILE_SCAN;
    const struct tile_op *top = op;
    while (is_inner(top))
        top = top->parent->owner;
    if (top->opcode == TILE_GROUP || (tile_is_block_access(top) && tile_accessed(top)->space))
        return; /* the cube core's */
    for (size_t i = 0; i < op->n_results; i++)
        if (is_in_ub(op->results[i]))
            class_of(a, op->results[i], 0);
    if (op->opcode == TILE_VIEW && is_in_ub(op->operands[0]) && is_in_ub(op->results[0])) {
        tie_view(a, op);
    } else if ((is_fold || op->opcode == TILE_PREFIX_SUM) && !works_in_workspace(op)) {
        tie_fold(a, op);
    } else if (op->opcode == TILE_YIELD && is_fallback(op) && op->n_operands) {
        tie_all(a, op->operands[0], op->parent->owner->results[0]);
    } else if (is_control(op) || op->opcode == TILE_YIELD) {
        for (size_t i = 0; i < op->n_operands; i++) {
            struct tile_value *target = edge_target(op, i);
            tie_all(a, op->operands[i], target);
            tie_all(a, op->operands[i], target ? edge_twin(target) : NULL);
        }
    } else if (tile_is_elementwise(op) || op->opcode == TILE_LOAD ||
               (op->opcode == TILE_STORE && is_fallback(op))) {
        for (size_t i = 0; i < op->n_operands; i++)
            tie_all(a, op->operands[i], op->n_results ? op->results[0] : op->operands[0]);
    } else if (!(op->opcode == TILE_VIEW && tile_is_scalar(op->operands[0])) &&
               op->opcode != TILE_IOTA && op->opcode != TILE_COPY && !tile_is_block_access(op) &&
               !(op->opcode == TILE_INSERT && op->results[0]->space)) {
        for (size_t i = 0; i < op->n_operands; i++)
            keep_whole(a, op->operands[i]);
        for (size_t i = 0; i < op->n_results; i++)
            keep_whole(a, op->results[i]);
    }
}

static size_t chosen_axis(struct analysis *a, struct tile_value *tile) {
    for (size_t axis = 0; axis < tile->type.shape->rank; axis++)
        if (class_of(a, tile, axis)->is_chosen)
            return axis;
    return SIZE_MAX;
}

/* Rules out the other classes of each tile that is split. */
static void exclude_rivals(struct analysis *a) {
    for (size_t t = 0; t < a->n_tiles; t++) {
        size_t chosen = chosen_axis(a, a->tiles[t]);
        for (size_t axis = 0; chosen != SIZE_MAX && axis < a->tiles[t]->type.shape->rank; axis++)
            class_of(a, a->tiles[t], axis)->is_whole |= axis != chosen;
    }
}

/* A parallel axis before a reduced one, then the most bytes, then the outermost. */
static struct axis *best_class(struct analysis *a) {
    struct axis *best = NULL;
    for (size_t t = 0; t < a->n_tiles; t++) {
        for (size_t i = 0; i < a->tiles[t]->type.shape->rank; i++) {
            struct axis *axis = class_of(a, a->tiles[t], i);
            if (!axis->is_whole && !axis->is_chosen &&
                (!best || axis->is_reduced < best->is_reduced ||
                 (axis->is_reduced == best->is_reduced && axis->n_bytes > best->n_bytes)))
                best = axis;
        }
    }
    return best;
}

static void weigh(struct analysis *a, struct tile_value *tile) {
    for (size_t i = 0; i < tile->type.shape->rank; i++) {
        struct axis *axis = class_of(a, tile, i);
        /* Outer axes count a little more, since their halves are contiguous. */
        axis->n_bytes += tile_bytes(tile->type) + tile_bytes(tile->type) / (1 + i);
        axis->is_whole |= tile->type.shape->dims[i] == 1;
        for (size_t other = 0; other < i; other++)
            axis->is_whole |= class_of(a, tile, other) == axis;
    }
}

size_t *choose_split_axes(struct tile_program *program) {
    struct analysis a = {program};
    tile_renumber(program);
    tile_visit_block(program->body, tie_op, &a);
    for (size_t t = 0; t < a.n_tiles; t++)
        weigh(&a, a.tiles[t]);
    if (!best_class(&a))
        return NULL;
    for (struct axis *best; (best = best_class(&a)); exclude_rivals(&a))
        best->is_chosen = true;
    size_t *axes = TILE_NEW(program, size_t, program->n_values);
    memset(axes, 0xff, program->n_values * sizeof *axes);
    for (size_t t = 0; t < a.n_tiles; t++)
        axes[a.tiles[t]->id] = chosen_axis(&a, a.tiles[t]);
    return axes;
}
