/* promote: keeps on the vector unit a scalar that a reduction made there, as a tile of one element.
 * Otherwise the scalar unit would wait for it, and could issue no loads meanwhile. */
#include "tile/ascend/tiles.h"

/* Such a scalar's note is that tile. */
static struct tile_value *spread(struct tile_builder *b, struct tile_value *value,
                                 const struct tile_shape *shape) {
    return value->note ? make_window(b, value->note, shape, (struct tile_layout){0}, NULL) : value;
}

static void promote_elementwise(struct tile_builder *b, struct tile_op *op,
                                const struct tile_shape *one) {
    struct tile_value *result = op->results[0];
    if (tile_is_scalar(result)) {
        op = tile_clone(b, op, &(struct tile_map){0});
        op->results[0]->type.shape = one;
    }
    for (size_t i = 0; i < op->n_operands; i++)
        op->operands[i] = spread(b, op->operands[i], op->results[0]->type.shape);
    if (tile_is_scalar(result))
        result->note = tile_insert(b, op);
}

static void promote_store(struct tile_builder *b, struct tile_op *op) {
    struct tile_value *tile = op->operands[ACCESS_VALUE]->note,
                      *zero = tile_constant(b, TILE_I64, 0);
    struct tile_value *base = tile_cast(b, TILE_BITCAST, op->operands[ACCESS_POINTER], TILE_I64);
    struct tile_value *end = tile_cast(b, TILE_UCONVERT, op->operands[ACCESS_MASK], TILE_I64);
    struct tile_value *operands[] = {base, tile_constant(b, TILE_I1, 1), tile, zero, zero, end};
    struct tile_op *store = tile_new_op(b, TILE_STORE_BLOCK, COUNT_OF(operands), operands);
    tile_add_attribute(b->program, store, TILE_COPIES);
    store->core = op->core;
    tile_insert(b, store);
    tile_remove(op);
}

static void promote(struct tile_builder *b, struct tile_op *op, void *one) {
    bool takes_one = false;
    for (size_t i = 0; i < op->n_operands; i++)
        takes_one |= op->operands[i]->note != NULL;
    if (is_inner(op))
        return;
    if (op->opcode == TILE_VIEW && op->operands[0]->note)
        tile_replace(op, TILE_VALUES(spread(b, op->operands[0], op->results[0]->type.shape)));
    else if (op->opcode == TILE_VIEW && tile_is_scalar(op->results[0]) && is_in_ub(op->operands[0]))
        op->results[0]->note = make_window(b, op->operands[0], one, tile_layout_of(op),
                                           op->n_operands > 1 ? op->operands[1] : NULL);
    else if (takes_one && tile_is_elementwise(op))
        promote_elementwise(b, op, one);
    else if (op->opcode == TILE_STORE && tile_is_scalar(op->operands[ACCESS_POINTER]) &&
             op->operands[ACCESS_VALUE]->note)
        promote_store(b, op);
}

void ascend_promote(struct tile_program *program) {
    struct tile_shape *one = (struct tile_shape *)tile_shape(program, 1, (int64_t[]){1});
    tile_rewrite(program, program->body, promote, one);
    tile_sweep(program);
}
