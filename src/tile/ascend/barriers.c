/* barriers: with "flags" off, waits for all pipes after each instruction, and then for the other
 * cores. Nothing overlaps, so a result that this changes is the fault of a flag. */
#include "tile/ascend/buffers.h"

static void halt(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    if (!op->pipe)
        return;
    b->before = op->next;
    if (op->core)
        make_barrier(b, core_kind(op), PIPE_ALL);
    if (b->program->plan->is_mixed)
        make_meeting(b);
}

void ascend_insert_barriers(struct tile_program *program) {
    if (program->plan->has_flags)
        return;
    if (program->plan->n_pipelines)
        give_up_pipelining(program);
    tile_rewrite(program, program->body, halt, NULL);
}
