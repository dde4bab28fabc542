/* Finds what an effect depends on, through operands, variables, buffers and control flow. */
#include "tile/ascend/buffers.h"

struct marker {
    struct tile_program *program;
    enum tile_pipe core;
    bool *is_needed, *is_read; /* the second for declarations of buffers and variables */
    bool has_changed;
};

static void set(struct marker *m, bool *flags, const struct tile_op *op) {
    m->has_changed |= op && !flags[op->id];
    if (op)
        flags[op->id] = true;
}

static bool is_root(const struct marker *m, struct tile_op *op) {
    if (op->opcode == TILE_PUT)
        return m->is_read[op->operands[0]->op->id];
    if (m->core != PIPE_NONE)
        return op->opcode == TILE_MEET ||
               (op->core && (m->core == PIPE_ALL || core_kind(op) == m->core));
    bool is = op->pipe && tile_traits(op) & (TILE_WRITES | TILE_SPEAKS);
    for (size_t i = 0; op->targets && i < op->n_results; i++)
        is |= m->is_read[pipe_window_part(op->targets[i], TILE_BUFFER)->id];
    return is;
}

static void mark_operands(struct tile_op *op, void *context) {
    struct marker *m = context;
    set(m, m->is_needed, op);
    for (size_t i = 0; i < op->n_operands; i++) {
        set(m, m->is_needed, op->operands[i]->op);
        if (op->pipe || is_inner(op))
            set(m, m->is_read, pipe_window_part(op->operands[i], TILE_BUFFER));
    }
    for (size_t i = 0; op->targets && i < op->n_results; i++)
        set(m, m->is_needed, op->targets[i]->op);
    if (op->opcode == TILE_GET)
        set(m, m->is_read, op->operands[0]->op);
}

static void mark_block(struct marker *m, struct tile_block *block) {
    for (struct tile_op *op = block->last; op; op = op->previous) {
        bool is_needed = m->is_needed[op->id] || is_root(m, op) ||
                         (!op->next && (!block->owner || m->is_needed[block->owner->id]));
        bool is_foreign = m->core == CORE_CUBE && core_kind(op) == CORE_VECTOR;
        if (is_needed)
            set(m, m->is_needed, block->owner);
        if (is_needed && op->pipe && !is_foreign)
            tile_visit(op, mark_operands, m);
        else if (is_needed && !is_foreign)
            mark_operands(op, m);
        for (size_t i = 0; !op->pipe && i < op->n_blocks; i++)
            mark_block(m, op->blocks[i]);
    }
}

bool *find_needed(struct tile_program *program, enum tile_pipe core) {
    tile_renumber(program);
    struct marker m = {program, core, TILE_NEW(program, bool, program->n_ops),
                       TILE_NEW(program, bool, program->n_ops)};
    do {
        m.has_changed = false;
        mark_block(&m, program->body);
    } while (m.has_changed);
    return m.is_needed;
}

static void drop_unneeded(struct tile_builder *b UNUSED, struct tile_op *op, void *is_needed) {
    if (!((bool *)is_needed)[op->id] && op->next)
        tile_remove(op);
}

void prune(struct tile_program *program, enum tile_pipe core) {
    tile_rewrite(program, program->body, drop_unneeded, find_needed(program, core));
    tile_renumber(program);
}
