/* Which instructions a chip has. docs/pipe-programs.md has the table. */
#include "tile/sim/prepared.h"

#include "tile/ir/walk.h"

#include <stdio.h>

struct judge {
    struct tile_program *program;
    const struct sim_op *own;
    bool is_on_cube;
};

static const char *no_path(const struct judge *j, enum tile_space from, enum tile_space to) {
    char text[96];
    enum tile_pipe pipe = j->own->pipe;
    bool is_reachable = j->is_on_cube ? to != TILE_UB || (pipe == PIPE_FIX && j->own->writes[0].far)
                                      : to != TILE_L1 || pipe == PIPE_MTE3;
    if (chip_can_move(j->program->chip, pipe, from, to) && is_reachable)
        return NULL;
    if (j->is_on_cube && to == TILE_UB && chip_can_move(j->program->chip, pipe, from, to))
        return "the cube core has no UB; on the 950, FIX reaches one through on_vector";
    int n = snprintf(text, sizeof text, "the %s core's %s cannot copy from %s to %s on %s",
                     j->is_on_cube ? "cube" : "vector", tile_pipe_names[pipe],
                     tile_space_names[from], tile_space_names[to], j->program->chip->name);
    return tile_copy_text(j->program, text, min_size((size_t)n, sizeof text - 1));
}

static bool fix_can_do(const struct tile_op *group) {
    TILE_EACH_OP (op, group->blocks[0]) {
        enum tile_opcode opcode = op->opcode;
        if (opcode != TILE_MAX && opcode != TILE_MAXIMUM && opcode != TILE_LT &&
            opcode != TILE_LE && opcode != TILE_SELECT && opcode != TILE_CONVERT &&
            opcode != TILE_CONSTANT && opcode != TILE_STORE_BLOCK && opcode != TILE_YIELD)
            return false;
    }
    return !group->n_attributes && group->n_results <= 1;
}

static bool all_are_in(const struct sim_op *own, unsigned spaces) {
    bool are = true;
    for (size_t i = 0; i < own->n_reads; i++)
        are &= spaces >> own->reads[i].space & 1;
    for (size_t i = 0; own->op->targets && i < own->op->n_results; i++)
        are &= spaces >> own->writes[i].space & 1;
    return are;
}

static const char *judge_gather(const struct judge *j) {
    const struct tile_op *op = j->own->op;
    int64_t kind = op->opcode == TILE_ATOMIC ? op->attributes[0] : TILE_ADD;
    if (j->is_on_cube || !all_are_in(j->own, 1U << TILE_UB))
        return "a gather or a scatter takes all its tiles in a vector core's UB";
    if (kind != TILE_ADD && kind != TILE_MAX && kind != TILE_MIN)
        return "a copy's only atomics are add, max and min";
    return op->opcode == TILE_LOAD ? no_path(j, TILE_GM, TILE_UB) : no_path(j, TILE_UB, TILE_GM);
}

static const char *judge_copy(const struct judge *j) {
    const struct sim_op *own = j->own;
    const struct tile_op *op = own->op;
    if (op->opcode == TILE_LOAD || op->opcode == TILE_STORE || op->opcode == TILE_ATOMIC)
        return judge_gather(j);
    bool is_fix = op->opcode == TILE_GROUP && own->pipe == PIPE_FIX && fix_can_do(op) &&
                  !op->n_results != !own->access;
    if (op->opcode != TILE_COPY && !tile_is_block_access(op) && !is_fix)
        return own->pipe == PIPE_FIX ? "FIX only copies, with a ReLU and a cast on the way"
                                     : "this pipe only copies";
    if (own->n_reads != (op->opcode != TILE_LOAD_BLOCK))
        return "a copy takes one tile";
    return no_path(j, own->n_reads ? own->reads[0].space : TILE_GM,
                   op->n_results ? own->writes[0].space : TILE_GM);
}

static const char *judge_matrix_work(const struct judge *j) {
    const struct tile_op *op = j->own->op;
    const struct tile_value *start = op->operands[op->n_operands - 1];
    const struct sim_window *target = &j->own->writes[0];
    if (target->space != TILE_L0C)
        return "M writes only L0C";
    if (op->opcode == TILE_COPY)
        return tile_is_scalar(start) ? NULL : "M copies only a scalar";
    if (pipe_space_of(op->operands[0]) != TILE_L0A || pipe_space_of(op->operands[1]) != TILE_L0B)
        return "a dot takes its left factor in L0A, and its right one in L0B";
    if (!tile_is_scalar(start) && pipe_window_part(start, TILE_BUFFER) != target->buffer)
        return SIM_FOREIGN_START;
    enum tile_element sums = op->results[0]->type.element;
    for (size_t i = 0; i < 2; i++) {
        enum tile_element factor = op->operands[i]->type.element;
        if (j->program->chip->cube_rate[factor] == 0 ||
            sums != (factor == TILE_I8 ? TILE_I32 : TILE_F32))
            return "this chip's cube lacks that type; it sums i8 in i32, and floats in f32";
    }
    return NULL;
}

static const char *judge_vector_work(const struct judge *j) {
    const struct tile_op *op = j->own->op;
    bool has_mode = op->opcode == TILE_GROUP && op->n_attributes;
    if (!all_are_in(j->own, 1U << TILE_UB))
        return "V reads and writes only UB";
    if (op->opcode == TILE_GROUP && !(has_mode && j->program->chip->has_registers))
        return "only the 950 has groups on V, and they are <simd> or <simt>";
    if (j->own->access && (!has_mode || op->attributes[GROUP_MODE] != TILE_SIMT ||
                           tile_is_block_access(j->own->access)))
        return "V reaches GM only by load, store and atomic in a group <simt>";
    return tile_opcodes[op->opcode].traits & TILE_SPEAKS ? "only S prints and asserts" : NULL;
}

const char *sim_find_illegality(struct tile_program *program, const struct sim_op *instruction,
                                bool is_on_cube) {
    const struct judge j = {program, instruction, is_on_cube};
    if (instruction->polls && instruction->n_writers > 1)
        return "a poll repeats its whole instruction, so that may write nothing else in GM";
    switch (instruction->pipe) {
    case PIPE_S:
        return all_are_in(instruction, 1U << TILE_GM | (unsigned)!is_on_cube << TILE_UB)
                   ? NULL
                   : "S reaches only GM and its own core's UB";
    case PIPE_V:
        return judge_vector_work(&j);
    case PIPE_M:
        return judge_matrix_work(&j);
    default:
        return judge_copy(&j);
    }
}
