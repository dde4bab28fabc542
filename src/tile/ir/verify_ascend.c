/* The rules of the operations that only programs for Ascend have. */
#include "tile/ir/view.h"
#include "tile/pipe/program.h"

enum {
    MOST_SLOTS = 1 << 10
};

#define DEMAND(condition, rule) ((condition) ? (void)0 : tile_refuse(program, op, rule))
#define TYPES_DIFFER "the types of its operands and results do not agree"

static bool is_counter(const struct tile_value *value) {
    return tile_is_scalar(value) && tile_is_integer(value->type.element);
}

static bool is_between(int64_t value, int64_t lowest, int64_t highest) {
    return value >= lowest && value <= highest;
}

static void verify_counts(struct tile_program *program, const struct tile_op *op) {
    enum tile_opcode opcode = op->opcode;
    bool has_result = opcode != TILE_MEET && opcode != TILE_CORE && opcode != TILE_PUT &&
                      (opcode < TILE_SET_FLAG || opcode == TILE_TEST_FLAG);
    size_t n_attributes = opcode == TILE_CORE || opcode == TILE_ON_VECTOR || opcode == TILE_BARRIER;
    n_attributes = opcode == TILE_BUFFER   ? BUFFER_SLOTS + 1
                   : opcode == TILE_INSERT ? 1 + op->operands[1]->type.shape->rank
                   : pipe_is_flag(op)      ? FLAG_IDS + (op->n_operands > 0)
                                           : n_attributes;
    DEMAND(op->n_results == has_result, "wrong number of results");
    DEMAND(op->n_attributes == n_attributes, "wrong number of attributes");
    DEMAND(op->n_blocks == (opcode == TILE_CORE), "wrong number of blocks");
}

static void verify_buffer(struct tile_program *program, const struct tile_op *op) {
    int64_t space = op->attributes[BUFFER_SPACE];
    struct tile_type type = op->results[0]->type;
    DEMAND(is_between(space, TILE_GM, TILE_UB), "there is no such memory");
    DEMAND(is_between(op->attributes[BUFFER_ADDRESS], 0, (int64_t)1 << 40) &&
               is_between(op->attributes[BUFFER_SLOTS], 1, MOST_SLOTS),
           "its address is out of range, or it has not 1 to 1024 slots");
    DEMAND(type.shape->rank > 0, "it holds a tile");
    DEMAND(!space_is_fractal((enum tile_space)space) || type.shape->rank == 2,
           "in L1 and L0 it holds a matrix");
}

static void verify_flag(struct tile_program *program, const struct tile_op *op) {
    DEMAND(op->n_operands == 0 || (op->n_operands == 1 && is_counter(op->operands[0])),
           "it takes no operand, or an integer");
    DEMAND(is_between(op->attributes[FLAG_FROM], PIPE_S, CORE_VECTOR1) &&
               is_between(op->attributes[FLAG_TO], PIPE_S, CORE_VECTOR1),
           "there is no such pipe");
    DEMAND(is_between(op->attributes[FLAG_ID], 0, MOST_SLOTS) &&
               (!op->n_operands || is_between(op->attributes[FLAG_IDS], 1, MOST_SLOTS)),
           "its id is out of range");
}

static bool has_right_types(const struct tile_op *op) {
    struct tile_value *const *in = op->operands;
    struct tile_type out = op->n_results ? op->results[0]->type : (struct tile_type){0};
    switch (op->opcode) {
    case TILE_COPY:
        return out.element == in[0]->type.element &&
               (out.shape == in[0]->type.shape || tile_is_scalar(in[0]) ||
                (out.shape->rank == 0 && in[0]->type.shape->count == 1));
    case TILE_INSERT:
        return tile_same_type(out, in[0]->type) && in[1]->type.element == out.element &&
               is_counter(in[2]);
    case TILE_SLOT:
        return tile_same_type(out, in[0]->type) && is_counter(in[1]);
    case TILE_SUB_CORE:
    case TILE_TEST_FLAG:
        return out.shape->rank == 0 &&
               out.element == (op->opcode == TILE_SUB_CORE ? TILE_I32 : TILE_I1);
    case TILE_VARIABLE:
        return tile_same_type(out, in[0]->type) && out.shape->rank == 0;
    case TILE_GET:
    case TILE_PUT:
        return tile_defined_by(in[0], TILE_VARIABLE) &&
               tile_same_type(op->n_results ? out : in[1]->type, in[0]->type);
    default:
        return !op->n_operands || !op->n_results || tile_same_type(out, in[0]->type);
    }
}

void tile_verify_ascend_op(struct tile_program *program, const struct tile_op *op) {
    verify_counts(program, op);
    DEMAND(has_right_types(op), TYPES_DIFFER);
    if (op->opcode == TILE_BUFFER)
        verify_buffer(program, op);
    else if (pipe_is_flag(op))
        verify_flag(program, op);
    else if (op->opcode == TILE_INSERT)
        tile_verify_layout(program, op, op->operands[1]->type.shape, op->operands[0]->type.shape);
    else if (op->opcode == TILE_CORE)
        DEMAND(is_between(op->attributes[0], CORE_CUBE, CORE_VECTOR1) &&
                   !op->blocks[0]->last->n_operands,
               "it is cube, vector, vector0 or vector1, and yields nothing");
    else if (op->opcode == TILE_ON_VECTOR)
        DEMAND(is_between(op->attributes[0], 0, CHIP_VECTOR_CORES - 1), "there is no such core");
}

void tile_verify_group_mode(struct tile_program *program, const struct tile_op *op) {
    bool is_simd = op->attributes[GROUP_MODE] == TILE_SIMD;
    DEMAND(is_simd ? op->n_attributes == SIMD_ACTIVE_LANES + 1
                   : op->attributes[GROUP_MODE] == TILE_SIMT && op->n_attributes == SIMT_WARPS + 1,
           "it is <simd, lanes, trips, active> or <simt, warps>");
    int64_t count = 1;
    for (const struct tile_op *inner = op->blocks[0]->first; inner; inner = inner->next)
        for (size_t i = 0; i < inner->n_results; i++)
            count = (int64_t)max_size((size_t)count, inner->results[i]->type.shape->count);
    if (!is_simd) {
        DEMAND(op->attributes[SIMT_WARPS] == (count + CHIP_WARP - 1) / CHIP_WARP,
               "its warps do not cover its tile");
        return;
    }
    int64_t active = op->attributes[SIMD_ACTIVE_LANES];
    DEMAND(is_between(op->attributes[SIMD_LANES], 1, CHIP_REGISTER_BYTES) &&
               is_between(active, 1, op->attributes[SIMD_LANES]) &&
               op->attributes[SIMD_TRIPS] == (count + active - 1) / active,
           "its registers do not cover its tile");
}
