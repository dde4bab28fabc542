/* blockify: wraps the body in a loop over a range of programs, from whose numbers the ids follow. A
 * core then runs many programs in one call, and what they share can be hoisted. */
#include "tile/passes/passes.h"

static void find_loop(struct tile_op *op, void *is_found) {
    *(bool *)is_found |= op->opcode == TILE_LAUNCH && op->attributes[0] >= TILE_FIRST_PROGRAM;
}

bool tile_is_blockified(const struct tile_program *program) {
    bool is_found = false;
    tile_visit_block(program->body, find_loop, &is_found);
    return is_found;
}

static void replace_id(struct tile_builder *b UNUSED, struct tile_op *op, void *ids) {
    if (op->opcode == TILE_LAUNCH && op->attributes[0] < TILE_GRID)
        tile_replace(op, (struct tile_value **)ids + op->attributes[0]);
}

void tile_blockify(struct tile_program *program) {
    if (tile_is_blockified(program))
        return;
    struct tile_op *first = program->body->first, *last = program->body->last;
    struct tile_builder outer = {program, program->body, first}, inner;
    struct tile_value *range[FOR_CARRIED], *ids[3];
    for (size_t i = 0; i < FOR_CARRIED; i++)
        range[i] = tile_launch_value(&outer, (enum tile_launch_value)(TILE_FIRST_PROGRAM + i));
    struct tile_op *loop = tile_new_for(&outer, range, 0, NULL, &inner);
    struct tile_value *rest = inner.block->arguments[0];
    for (size_t axis = 0; axis < 2; axis++) {
        struct tile_value *size =
            tile_launch_value(&outer, (enum tile_launch_value)(TILE_GRID + axis));
        size = tile_cast(&outer, TILE_CONVERT, size, TILE_I64);
        ids[axis] =
            tile_cast(&inner, TILE_CONVERT, tile_binary(&inner, TILE_UREM, rest, size), TILE_I32);
        rest = tile_binary(&inner, TILE_UDIV, rest, size);
    }
    ids[2] = tile_cast(&inner, TILE_CONVERT, rest, TILE_I32);
    for (struct tile_op *op = first, *next; op != last; op = next) {
        next = op->next;
        tile_move(op, inner.block, NULL);
    }
    tile_yield(&inner, 0, NULL);
    outer.before = last;
    tile_insert(&outer, loop);
    tile_rewrite(program, inner.block, replace_id, ids);
}
