/* hoist: moves what does not change out of loops. No pure operation can trap, so it does not matter
 * whether the loop runs at all. For Ascend only scalars move, since a tile would hold
 * its buffer. */
#include "tile/passes/passes.h"

static bool is_invariant(const struct tile_program *program, const struct tile_op *op) {
    for (size_t i = 0; i < op->n_operands; i++)
        if (tile_home(op->operands[i]) == op->parent)
            return false;
    return tile_is_pure(op) && (!program->chip || tile_is_scalar(op->results[0]));
}

static void hoist(struct tile_builder *b, struct tile_op *loop, void *context UNUSED) {
    if (loop->opcode != TILE_FOR && loop->opcode != TILE_WHILE)
        return;
    for (size_t i = 0; i < loop->n_blocks; i++) {
        for (struct tile_op *op = loop->blocks[i]->first, *next; op; op = next) {
            next = op->next;
            if (is_invariant(b->program, op))
                tile_move(op, loop->parent, loop);
        }
    }
}

void tile_hoist(struct tile_program *program) {
    tile_rewrite(program, program->body, hoist, NULL);
}
