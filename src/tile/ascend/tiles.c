#include "tile/ascend/tiles.h"

bool is_inner(const struct tile_op *op) {
    const struct tile_op *owner = op->parent->owner;
    return owner && !is_control(owner) && owner->opcode != TILE_CORE;
}

struct tile_value *edge_target(const struct tile_op *op, size_t operand) {
    if (op->opcode == TILE_FOR)
        return operand < FOR_CARRIED ? NULL : op->blocks[0]->arguments[1 + operand - FOR_CARRIED];
    if (op->opcode == TILE_WHILE)
        return op->blocks[0]->arguments[operand];
    const struct tile_op *owner = op->parent->owner;
    if (op->opcode != TILE_YIELD || !owner || !is_control(owner))
        return NULL;
    if (owner->opcode == TILE_IF)
        return owner->results[operand];
    if (owner->opcode == TILE_WHILE && op->parent == owner->blocks[0])
        return operand ? owner->results[operand - 1] : NULL;
    return owner->blocks[0]->arguments[operand + (owner->opcode == TILE_FOR)];
}

struct tile_value *edge_twin(const struct tile_value *target) {
    const struct tile_op *owner = target->op ? target->op : target->block->owner;
    for (size_t i = 0; i < owner->n_results; i++) {
        if (owner->opcode == TILE_FOR && target == owner->blocks[0]->arguments[1 + i])
            return owner->results[i];
        if (owner->opcode == TILE_WHILE && target == owner->results[i])
            return owner->blocks[1]->arguments[i];
    }
    return NULL;
}

struct tile_builder builder_after(struct tile_program *program, const struct tile_value *value) {
    struct tile_builder b =
        tile_builder_before(program, value->op ? value->op->next : value->block->first);
    b.location = value->op ? value->op->location : b.location;
    return b;
}

static struct tile_value *finish(struct tile_builder *b, struct tile_op *op, struct tile_type type,
                                 enum tile_space space) {
    tile_add_result(b->program, op, type)->space = space == TILE_UB ? TILE_UNPLACED : space;
    return tile_insert(b, op);
}

struct tile_value *make_undefined(struct tile_builder *b, struct tile_type type,
                                  enum tile_space space) {
    return finish(b, tile_new_op(b, TILE_UNDEFINED, 0, NULL), type, space);
}

struct tile_value *make_copy(struct tile_builder *b, struct tile_value *source,
                             const struct tile_shape *shape, enum tile_space space) {
    struct tile_type type = {source->type.element, shape ? shape : source->type.shape};
    return finish(b, tile_new_op(b, TILE_COPY, 1, &source), type, space);
}

static void add_layout(struct tile_program *program, struct tile_op *op,
                       const struct tile_shape *shape, struct tile_layout layout) {
    tile_add_attribute(program, op, layout.offset);
    for (size_t axis = 0; axis < shape->rank; axis++)
        tile_add_attribute(program, op, shape->dims[axis] > 1 ? layout.strides[axis] : 0);
}

struct tile_value *make_window(struct tile_builder *b, struct tile_value *source,
                               const struct tile_shape *shape, struct tile_layout layout,
                               struct tile_value *shift) {
    bool is_shifted = shift && !tile_equals(shift, 0);
    struct tile_op *op = tile_new_op(b, TILE_VIEW, 1 + is_shifted, TILE_VALUES(source, shift));
    add_layout(b->program, op, shape, layout);
    if (!is_shifted && shape == source->type.shape && layout.offset == 0 &&
        memcmp(op->attributes + 1, shape->strides, shape->rank * sizeof *op->attributes) == 0)
        return source;
    return finish(b, op, (struct tile_type){source->type.element, shape}, source->space);
}

struct tile_value *make_insert(struct tile_builder *b, struct tile_value *whole,
                               struct tile_value *piece, struct tile_layout layout,
                               struct tile_value *shift) {
    struct tile_op *op = tile_new_op(b, TILE_INSERT, 3, TILE_VALUES(whole, piece, shift));
    add_layout(b->program, op, piece->type.shape, layout);
    return finish(b, op, whole->type, whole->space);
}

struct tile_op *new_loop(struct tile_builder *b, size_t n_trips, size_t n_carried,
                         struct tile_value *const *inits, struct tile_builder *body) {
    struct tile_op *loop = tile_new_counted_for(b, 0, (int64_t)n_trips, n_carried, inits, body);
    for (size_t i = 0; i < n_carried; i++)
        loop->results[i]->space = body->block->arguments[1 + i]->space = inits[i]->space;
    return loop;
}

struct tile_value *end_loop(struct tile_builder *b, struct tile_op *loop, struct tile_builder *body,
                            struct tile_value *const *yielded) {
    tile_yield(body, loop->n_results, yielded);
    return tile_insert(b, loop);
}

struct tile_value *transposed_source(const struct tile_value *value) {
    const struct tile_op *view = tile_defined_by(value, TILE_VIEW);
    if (!view || view->n_operands > 1 || value->type.shape->rank != 2)
        return NULL;
    const struct tile_shape *from = view->operands[0]->type.shape, *to = value->type.shape;
    bool transposes = from->rank == 2 && from->dims[0] == to->dims[1] &&
                      from->dims[1] == to->dims[0] && view->attributes[0] == 0 &&
                      view->attributes[1] == from->strides[1] &&
                      view->attributes[2] == from->strides[0];
    return transposes ? view->operands[0] : NULL;
}

void lift_scalars(struct tile_op *access) {
    for (struct tile_op *op = access->blocks[0]->first, *next; op; op = next) {
        bool is_free = tile_is_pure(op) && tile_is_scalar(op->results[0]);
        next = op->next;
        for (size_t i = 0; i < op->n_operands; i++)
            is_free &= tile_home(op->operands[i]) != op->parent;
        if (is_free)
            tile_move(op, access->parent, access);
    }
}

bool writes_between(const struct tile_op *first, const struct tile_op *last) {
    for (struct tile_op *op = first->next; first != last && op != last; op = op->next)
        if (tile_traits(op) & TILE_WRITES)
            return true;
    return false;
}

bool works_in_workspace(const struct tile_op *op) {
    bool touches = false;
    for (size_t i = 0; i < op->n_operands; i++)
        touches |= op->operands[i]->space == TILE_GM;
    for (size_t i = 0; i < op->n_results; i++)
        touches |= op->results[i]->space == TILE_GM;
    return touches && !is_control(op) && op->opcode != TILE_YIELD && op->opcode != TILE_VIEW &&
           op->opcode != TILE_COPY && op->opcode != TILE_INSERT && op->opcode != TILE_UNDEFINED;
}
