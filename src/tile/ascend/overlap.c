#include "tile/ascend/overlap.h"

#include "tile/ascend/piece.h"

/* Whether a division, a remainder, a clamp or a selection leads to the pointers. Without those, the
 * strides also describe a store whose guard fails. */
static bool may_fold_indices(const struct tile_op *store) {
    bool may = false;
    for (const struct tile_op *op = store->n_blocks ? store->blocks[0]->first : NULL; op;
         op = op->next)
        may |= ((op->opcode >= TILE_DIV && op->opcode <= TILE_UMAX) || op->opcode == TILE_SELECT) &&
               op->results[0]->type.element != TILE_I1;
    return may;
}

static struct tile_value *step_of(struct tile_builder *b, const struct tile_op *store,
                                  size_t axis) {
    struct tile_value *stride = store->operands[tile_block_operand(store, TILE_STRIDE, axis)];
    return tile_binary(b, TILE_MAX, stride, tile_immediate(b, TILE_MUL, stride, -1));
}

/* Whether `extent` elements along `inner`, or those that are stored, end within a step
 * of `outer`. */
static struct tile_value *nests(struct tile_builder *b, const struct tile_op *store, size_t inner,
                                int64_t extent, size_t outer) {
    struct tile_value *step = step_of(b, store, inner), *room = step_of(b, store, outer);
    struct tile_value *end = store->operands[tile_block_operand(store, TILE_END, inner)];
    struct tile_value *all =
        tile_binary(b, TILE_LE, tile_immediate(b, TILE_MUL, step, extent), room);
    if (tile_equals(all, -1))
        return all;
    end = tile_select(b, store->operands[ACCESS_MASK], tile_immediate(b, TILE_MIN, end, extent),
                      tile_constant(b, TILE_I64, extent));
    return tile_binary(b, TILE_LE, tile_binary(b, TILE_MUL, step, end), room);
}

static struct tile_value *either(struct tile_builder *b, struct tile_value *x,
                                 struct tile_value *y) {
    return tile_equals(x, -1) ? x : tile_equals(y, -1) ? y : tile_binary(b, TILE_OR, x, y);
}

struct tile_value *halves_lie_apart(struct tile_builder *b, const struct tile_op *store,
                                    size_t axis) {
    const struct tile_shape *half = tile_accessed(store)->type.shape;
    const struct tile_shape *whole = tile_resized(b->program, half, axis, 2 * half->dims[axis]);
    struct tile_value *holds = tile_immediate(b, TILE_NE, step_of(b, store, axis), 0);
    for (size_t i = 0; i < whole->rank; i++)
        for (size_t j = 0; j < i; j++)
            if (whole->dims[i] > 1 && whole->dims[j] > 1)
                holds = tile_binary(b, TILE_AND, holds,
                                    either(b, nests(b, store, i, whole->dims[i], j),
                                           nests(b, store, j, whole->dims[j], i)));
    return may_fold_indices(store) ? tile_binary(b, TILE_AND, holds, store->operands[ACCESS_MASK])
                                   : holds;
}

static bool is_never_lazy(const struct tile_value *tile UNUSED, const void *context UNUSED) {
    return false;
}

/* Masks the store, since a branch would hide the flags within it from the cube core. */
static void store_only_if(struct tile_program *program, struct tile_op *store,
                          struct tile_value *condition) {
    struct tile_builder b = tile_builder_before(program, store);
    struct tile_value **end = &store->operands[tile_block_operand(store, TILE_END, 0)];
    *end = tile_select(&b, condition, *end, tile_constant(&b, TILE_I64, 0));
    if (!store->n_blocks)
        return;
    struct tile_op *scatter = store->blocks[0]->last->previous;
    b = tile_builder_before(program, scatter);
    scatter->operands[ACCESS_MASK] =
        tile_binary(&b, TILE_AND, scatter->operands[ACCESS_MASK], condition);
}

/* "flags" orders each trip of this loop behind the other core's last one. */
static void alternate(struct tile_builder *b, const struct tile_op *store, size_t axis,
                      struct tile_value *core) {
    const struct tile_shape *half = tile_accessed(store)->type.shape, *run = half;
    for (size_t outer = 0; outer < axis; outer++)
        run = tile_resized(b->program, run, outer, 1);
    struct tile_builder body;
    struct tile_op *loop = new_loop(b, 2 * half->count / run->count, 0, NULL, &body);
    struct tile_value *trip = body.block->arguments[0];
    struct tile_value *is_due =
        tile_binary(&body, TILE_EQ, tile_immediate(&body, TILE_AND, trip, 1), core);
    struct region region = nth_region(&body, half, run, tile_immediate(&body, TILE_USHR, trip, 1));
    cut_op(&(struct cutter){&body, is_never_lazy}, store, &region);
    store_only_if(b->program, body.block->last, is_due);
    end_loop(b, loop, &body, NULL);
}

void take_turns(struct tile_builder *b, struct tile_op *store, size_t axis,
                struct tile_value *lie_apart, struct tile_value *core) {
    if (tile_equals(lie_apart, -1))
        return;
    if (store->n_blocks)
        lift_scalars(store);
    struct tile_builder branches[2];
    struct tile_op *choice = tile_new_if(b, lie_apart, branches);
    tile_insert(&branches[0], tile_clone(b, store, &(struct tile_map){0}));
    alternate(&branches[1], store, axis, core);
    for (size_t i = 0; i < 2; i++)
        tile_yield(&branches[i], 0, NULL);
    tile_insert(b, choice);
    tile_remove(store);
}
