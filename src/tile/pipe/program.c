#include "tile/pipe/program.h"

#include "tile/ir/walk.h"

struct subject {
    struct tile_program *program;
    enum tile_pipe core;
};

#define DEMAND(condition, rule) ((condition) ? (void)0 : tile_refuse(s->program, op, rule))

const struct tile_op *pipe_window_part(const struct tile_value *window, enum tile_opcode opcode) {
    const struct tile_op *op = window->op;
    while (op && op->opcode != opcode)
        op = op->opcode == TILE_VIEW || op->opcode == TILE_ON_VECTOR || op->opcode == TILE_SLOT
                 ? op->operands[0]->op
                 : NULL;
    return op;
}

size_t pipe_widest_bytes(const struct tile_op *op) {
    size_t widest = 1;
    for (size_t i = 0; i < op->n_operands + op->n_results; i++) {
        const struct tile_value *value =
            i < op->n_operands ? op->operands[i] : op->results[i - op->n_operands];
        if (!tile_is_scalar(value))
            widest = max_size(widest, stored_element_bytes(value->type.element));
    }
    return widest;
}

static bool is_window(const struct tile_value *value) {
    return !tile_is_scalar(value) && value->op && !value->op->pipe &&
           pipe_window_part(value, TILE_BUFFER);
}

static bool has_pipe(enum tile_pipe core, int64_t pipe) {
    return core_has_pipe(core == CORE_CUBE, pipe);
}

static bool is_far_end(const struct subject *s, int64_t end) {
    return s->core == CORE_CUBE ? end >= CORE_VECTOR && end <= CORE_VECTOR1 : end == CORE_CUBE;
}

static void verify_flag(const struct subject *s, const struct tile_op *op) {
    bool sets = op->opcode == TILE_SET_FLAG;
    int64_t own = op->attributes[sets ? FLAG_FROM : FLAG_TO];
    int64_t other = op->attributes[sets ? FLAG_TO : FLAG_FROM];
    DEMAND(has_pipe(s->core, own), "this core lacks that pipe");
    DEMAND(other != own && (has_pipe(s->core, other) || is_far_end(s, other)),
           "a flag joins two pipes of one core, or the cube core and the vector cores");
    DEMAND(other <= CORE_VECTOR || s->program->chip->has_direct_copies,
           "on this chip, a flag joins the cube core with both vector cores");
    DEMAND(op->opcode != TILE_TEST_FLAG || pipe_crosses_cores(op),
           "only a flag from another core can be tested");
}

static void verify_inner(struct tile_op *op, void *context) {
    const struct subject *s = context;
    DEMAND(!op->pipe && !(tile_opcodes[op->opcode].traits & (TILE_STEERS | TILE_SPEAKS)) &&
               op->opcode != TILE_FOR && op->opcode != TILE_WHILE && op->opcode != TILE_DOT &&
               op->opcode != TILE_LAUNCH,
           "it cannot be part of an instruction");
}

static void verify_instruction(struct subject *s, struct tile_op *op) {
    DEMAND(has_pipe(s->core, op->pipe), "this core lacks that pipe");
    DEMAND(!(tile_opcodes[op->opcode].traits & TILE_STEERS) && op->opcode != TILE_CONSTANT &&
               op->opcode != TILE_LAUNCH && op->opcode != TILE_VIEW && op->opcode != TILE_INSERT &&
               op->opcode != TILE_UNDEFINED && op->opcode != TILE_IF && op->opcode != TILE_FOR &&
               op->opcode != TILE_WHILE && op->opcode != TILE_YIELD,
           "it is no instruction of a pipe");
    for (size_t i = 0; i < op->n_results; i++)
        DEMAND(op->targets ? is_window(op->targets[i])
                           : op->pipe == PIPE_S && tile_is_scalar(op->results[i]),
               "a tile goes into a buffer with `<-`, and only S defines a scalar with `=`");
    bool is_matrix = op->n_results == 1 && op->results[0]->type.shape->rank == 2;
    DEMAND(op->pipe == PIPE_M ? is_matrix && (op->opcode == TILE_DOT || op->opcode == TILE_COPY)
                              : op->opcode != TILE_DOT,
           "M, and no other pipe, multiplies matrices, and it does nothing else but fill one");
    for (size_t i = 0; i < op->n_blocks; i++)
        tile_visit_block(op->blocks[i], verify_inner, s);
}

static void verify_window(const struct subject *s, const struct tile_op *op) {
    enum tile_opcode below = op->operands[0]->op ? op->operands[0]->op->opcode : TILE_YIELD;
    DEMAND(is_window(op->operands[0]) && is_window(op->results[0]) && below != TILE_VIEW &&
               (op->opcode == TILE_VIEW || below == TILE_BUFFER ||
                (op->opcode == TILE_ON_VECTOR && below == TILE_SLOT)),
           "a window is a buffer, then its slot, then on_vector, then one view");
    DEMAND(op->opcode != TILE_ON_VECTOR ||
               (s->core == CORE_CUBE && pipe_space_of(op->operands[0]) == TILE_UB),
           "it gives the cube core a buffer in UB");
}

static void verify_block(struct subject *s, struct tile_block *block);

static void verify_scalar_work(struct subject *s, struct tile_op *op) {
    DEMAND(op->opcode <= TILE_LAUNCH || op->opcode >= TILE_SUB_CORE || op->opcode == TILE_IF ||
               op->opcode == TILE_FOR || op->opcode == TILE_WHILE || op->opcode == TILE_YIELD,
           "an instruction begins with its pipe");
    DEMAND(op->opcode != TILE_BUFFER && op->opcode != TILE_CORE && op->opcode != TILE_MEET,
           "it cannot stand in a core's block");
    for (size_t i = 0; i < op->n_results; i++)
        DEMAND(tile_is_scalar(op->results[i]), "an instruction begins with its pipe");
    DEMAND(!op->n_blocks || (!op->n_results && op->n_operands <= FOR_CARRIED &&
                             (op->opcode != TILE_WHILE || !op->n_operands)),
           "control flow carries no values here; use a variable");
    DEMAND(op->opcode != TILE_BARRIER || op->attributes[0] == PIPE_ALL ||
               has_pipe(s->core, op->attributes[0]),
           "this core lacks that pipe");
    if (pipe_is_flag(op))
        verify_flag(s, op);
    for (size_t i = 0; i < op->n_blocks; i++)
        verify_block(s, op->blocks[i]);
}

static void verify_block(struct subject *s, struct tile_block *block) {
    TILE_EACH_OP (op, block) {
        if (op->pipe)
            verify_instruction(s, op);
        else if (op->opcode == TILE_VIEW || op->opcode == TILE_SLOT || op->opcode == TILE_ON_VECTOR)
            verify_window(s, op);
        else
            verify_scalar_work(s, op);
    }
}

void pipe_verify(struct tile_program *program) {
    struct subject subject = {program}, *s = &subject;
    unsigned taken = 0; /* a bit for each core */
    TILE_EACH_OP (op, program->body) {
        DEMAND(!op->pipe && (op->opcode == TILE_BUFFER || op->opcode == TILE_CORE || !op->next),
               "outside the cores' blocks there are only buffers");
        if (op->opcode != TILE_CORE)
            continue;
        s->core = (enum tile_pipe)op->attributes[0];
        unsigned cores =
            s->core == CORE_VECTOR ? 1U << CORE_VECTOR0 | 1U << CORE_VECTOR1 : 1U << s->core;
        DEMAND(!(taken & cores), "that core already has a block");
        taken |= cores;
        verify_block(s, op->blocks[0]);
    }
}
