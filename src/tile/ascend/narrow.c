/* narrow: where all tiles of an elementwise operation repeat along an axis, does the work once, and
 * repeats its result. Masks and indices gain most, which A2 and A3 compare one at a time. */
#include "tile/ascend/tiles.h"

static const struct tile_op *layout_op(const struct tile_value *tile) {
    const struct tile_op *op = tile->op;
    return op && (op->opcode == TILE_IOTA || op->opcode == TILE_VIEW) && op->n_operands < 2 ? op
                                                                                            : NULL;
}

static const struct tile_shape *varying_shape(struct tile_program *program,
                                              const struct tile_op *op) {
    struct tile_shape shape = *op->results[0]->type.shape;
    for (size_t axis = 0; axis < shape.rank; axis++) {
        bool varies = false;
        for (size_t i = 0; i < op->n_operands; i++) {
            const struct tile_op *source = layout_op(op->operands[i]);
            varies |= !tile_is_scalar(op->operands[i]) && (!source || source->attributes[1 + axis]);
        }
        shape.dims[axis] = varies ? shape.dims[axis] : 1;
    }
    return tile_shape(program, shape.rank, shape.dims);
}

static void narrow(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    if (!tile_is_elementwise(op) || is_inner(op))
        return;
    const struct tile_shape *whole = op->results[0]->type.shape;
    const struct tile_shape *shape = varying_shape(b->program, op);
    if (shape == whole)
        return;
    struct tile_op *small = tile_clone(b, op, &(struct tile_map){0});
    for (size_t i = 0; i < op->n_operands; i++)
        if (!tile_is_scalar(op->operands[i]))
            small->operands[i] = tile_view(b, op->operands[i], shape, tile_dense_layout(whole));
    small->results[0]->type.shape = shape;
    tile_replace(op, TILE_VALUES(tile_broadcast(b, tile_insert(b, small), whole)));
}

void ascend_narrow(struct tile_program *program) {
    tile_rewrite(program, program->body, narrow, NULL);
    tile_sweep(program);
}
