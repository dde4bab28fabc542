/* Block accesses. A tile is a pointer, to its slot or, if it is borrowed, into the tensor. Any copy
 * between the two is left to the library. */
#include "tile/cpu/emit.h"

#include <inttypes.h>

const struct tile_op *lender_of(const struct tile_value *tile) {
    const struct tile_op *op = tile->op;
    if (op && op->opcode == TILE_GROUP)
        op = op->next->opcode == TILE_STORE_BLOCK ? op->next : NULL;
    bool lends = tile_is_block_access(op) && op->attributes[0] != TILE_COPIES;
    return lends && tile_accessed(op) == tile ? op : NULL;
}

static int64_t dense_stride(const struct tile_value *tile, size_t axis) {
    return tile->type.shape->strides[axis] * tile_elements[tile->type.element].n_bytes;
}

struct stride stride_of(struct emitter *e, const struct tile_value *tile, size_t axis) {
    const struct tile_op *lender = lender_of(tile);
    if (lender && lender->attributes[0] == TILE_BORROWS_ROWS && tile->type.shape->strides[axis] > 1)
        return (struct stride){1, text(e, "v%zu_%zu", tile->id, axis)};
    return (struct stride){dense_stride(tile, axis)};
}

const char *stride_text(struct emitter *e, struct stride stride) {
    if (stride.variable && stride.factor == 1)
        return stride.variable;
    return stride.variable ? text(e, "%" PRId64 " * %s", stride.factor, stride.variable)
                           : text(e, "%" PRId64, stride.factor);
}

void declare_tile(struct emitter *e, const struct tile_value *tile) {
    put(e, "char *v%zu = scratch + %zu;", tile->id, ((const struct slot *)tile->note)->offset);
    for (size_t axis = 0; axis < tile->type.shape->rank; axis++)
        if (stride_of(e, tile, axis).variable)
            put(e, "int64_t v%zu_%zu = %" PRId64 ";", tile->id, axis, dense_stride(tile, axis));
}

/* Whether the tensor has all of the tile, in a layout that its users can take. */
static const char *can_borrow(struct emitter *e, const struct tile_op *op) {
    const struct tile_value *tile = tile_accessed(op);
    const char *condition = text(e, "v%zu", op->operands[ACCESS_MASK]->id);
    for (size_t axis = 0; axis < tile->type.shape->rank; axis++) {
        int64_t extent = tile->type.shape->dims[axis];
        condition = text(e, "%s && v%zu <= 0 && v%zu >= %" PRId64, condition,
                         block_part(op, TILE_BEGIN, axis), block_part(op, TILE_END, axis), extent);
        if (extent > 1 && !stride_of(e, tile, axis).variable)
            condition = text(e, "%s && v%zu == %" PRId64, condition,
                             block_part(op, TILE_STRIDE, axis), dense_stride(tile, axis));
    }
    return condition;
}

static void borrow(struct emitter *e, const struct tile_op *op) {
    const struct tile_value *tile = tile_accessed(op);
    put(e, "v%zu = (char *)v%zu;", tile->id, op->operands[ACCESS_POINTER]->id);
    for (size_t axis = 0; axis < tile->type.shape->rank; axis++)
        if (stride_of(e, tile, axis).variable)
            put(e, "v%zu_%zu = v%zu;", tile->id, axis, block_part(op, TILE_STRIDE, axis));
}

/* An access that may borrow has opened an if for that. */
static void copy_or_fall_back(struct emitter *e, const struct tile_op *op) {
    put(e, "%sif (__builtin_expect(v%zu != 0, 1)) {",
        op->attributes[0] == TILE_COPIES ? "" : "} else ", op->operands[ACCESS_MASK]->id);
    emit_execute(e, op);
    if (op->n_blocks) {
        put(e, "} else {");
        emit_block(e, op->blocks[0]);
    }
    put(e, "}");
}

void emit_load_block(struct emitter *e, const struct tile_op *op) {
    if (op->attributes[0] == TILE_BORROWS_FRONT) {
        find_front(e, op, "1");
        move_row_end(e, op);
    } else if (op->attributes[0] != TILE_COPIES) {
        put(e, "if (%s) {", can_borrow(e, op));
        borrow(e, op);
    }
    copy_or_fall_back(e, op);
}

void emit_store_block(struct emitter *e, const struct tile_op *op) {
    const struct tile_value *tile = tile_accessed(op);
    if (op->attributes[0] == TILE_BORROWS_FRONT)
        move_row_end(e, op);
    else if (op->attributes[0] != TILE_COPIES)
        put(e, "if (v%zu != scratch + %zu) {", tile->id, ((const struct slot *)tile->note)->offset);
    copy_or_fall_back(e, op);
}

static const char *span_of(struct emitter *e, const struct tile_op *op) {
    const struct tile_type type = tile_accessed(op)->type;
    size_t base = op->operands[ACCESS_POINTER]->id;
    const char *span =
        text(e, "(struct span){v%zu, v%zu + %u}", base, base, tile_elements[type.element].n_bytes);
    for (size_t axis = 0; axis < type.shape->rank; axis++)
        span = text(e, "stretch(%s, v%zu * %" PRId64 ")", span, block_part(op, TILE_STRIDE, axis),
                    type.shape->dims[axis] - 1);
    return span;
}

/* A group must not overwrite what it has yet to read. A row may replace itself. */
static const char *can_coexist(struct emitter *e, const struct tile_op *store,
                               const struct tile_op *load) {
    const struct tile_value *read = load->results[0], *written = tile_accessed(store);
    const char *test = text(e, "are_apart(%s, %s)", span_of(e, store), span_of(e, load));
    if (!has_front(read) || tile_bytes(read->type) != tile_bytes(written->type))
        return test;
    return text(e, "(v%zu == v%zu || %s)", store->operands[ACCESS_POINTER]->id,
                load->operands[ACCESS_POINTER]->id, test);
}

void emit_direct_store(struct emitter *e, const struct tile_op *group) {
    const struct tile_op *store = group->next;
    if (store->opcode != TILE_STORE_BLOCK || store->attributes[0] == TILE_COPIES)
        return;
    const char *is_safe = "1";
    TILE_EACH_OP (member, group->blocks[0]) {
        for (size_t i = 0; i < member->n_operands; i++) {
            const struct tile_op *load = tile_defined_by(member->operands[i], TILE_LOAD_BLOCK);
            const char *test =
                load && lender_of(load->results[0]) ? can_coexist(e, store, load) : "1";
            is_safe = strstr(is_safe, test) ? is_safe : text(e, "%s && %s", is_safe, test);
        }
    }
    if (store->attributes[0] == TILE_BORROWS_FRONT) {
        find_front(e, store, is_safe);
        return;
    }
    put(e, "if (%s && %s) {", is_safe, can_borrow(e, store));
    borrow(e, store);
    put(e, "}");
}
