/* hoist: moves what does not change out of loops. No pure operation can trap, so it does not matter
 * whether the loop runs at all. */
#include "tile/passes/passes.h"

static bool is_invariant(const struct tile_op *op) {
    for (size_t i = 0; i < op->n_operands; i++)
        if (tile_home(op->operands[i]) == op->parent)
            return false;
    return op->n_results == 1 && op->n_blocks == 0 &&
           !(tile_opcodes[op->opcode].traits & TILE_READS);
}

static void hoist(struct tile_builder *b UNUSED, struct tile_op *loop, void *context UNUSED) {
    if (loop->opcode != TILE_FOR && loop->opcode != TILE_WHILE)
        return;
    for (size_t i = 0; i < loop->n_blocks; i++) {
        for (struct tile_op *op = loop->blocks[i]->first, *next; op; op = next) {
            next = op->next;
            if (is_invariant(op))
                tile_move(op, loop->parent, loop);
        }
    }
}

void tile_hoist(struct tile_program *program) {
    tile_rewrite(program, program->body, hoist, NULL);
}
