/* An instruction takes start-up + work / rate. The chip's row has the published rates, and this
 * file those that had to be assumed. docs/pipe-simulator.md lists both. */
#include "tile/sim/prepared.h"

#include "ops/fmath.h"
#include "tile/ir/view.h"
#include "tile/ir/walk.h"

#include <math.h>

/* Cycles. */
enum {
    EXP = 4, /* for a register, as are the next two */
    LONG_FUNCTION = 16,
    SHUFFLE = 4,
    SCALAR_ELEMENT = 2,
    SCALAR_LOAD = 40,
    SCALAR_ATOMIC = 200,
    COPY_RUN = 8,
    THREAD_RUN = 2
};

static size_t count_of(const struct tile_op *op) {
    size_t count = op->n_results ? op->results[0]->type.shape->count : 1;
    for (size_t i = 0; op->opcode != TILE_TAKE && i < op->n_operands; i++)
        count = max_size(count, op->operands[i]->type.shape->count);
    return count;
}

static size_t lanes_of(const struct tile_op *op) {
    return CHIP_REGISTER_BYTES / pipe_widest_bytes(op);
}

static bool is_left_to_scalar_unit(const struct chip *chip, const struct tile_op *op) {
    if (chip->has_registers || !tile_is_elementwise(op))
        return false;
    enum tile_element element = op->operands[0]->type.element;
    bool is_wide = element == TILE_I64 || element == TILE_PTR;
    return tile_opcodes[op->opcode].traits & TILE_COMPARES
               ? is_wide || element == TILE_I32
               : is_wide && (op->opcode == TILE_ADD || op->opcode == TILE_SUB);
}

static double register_cycles(const struct chip *chip, const struct tile_op *op, size_t lanes);

static double combiner_cycles(const struct chip *chip, const struct tile_op *fold, size_t lanes) {
    double cycles = fold->n_blocks ? 0 : 1;
    for (const struct tile_op *op = fold->n_blocks ? fold->blocks[0]->first : NULL; op;
         op = op->next)
        cycles += register_cycles(chip, op, lanes);
    return cycles;
}

/* A scan doubles its reach in each step, and then takes the carry from the register before. */
static double scan_cycles(const struct chip *chip, const struct tile_op *op, size_t lanes) {
    const struct tile_shape *shape = op->operands[0]->type.shape;
    size_t length = (size_t)shape->dims[shape->rank - 1];
    double n_steps = log2((double)min_size(length, lanes)) + (length > lanes);
    return n_steps * ((double)(SHUFFLE * op->n_operands) + combiner_cycles(chip, op, lanes));
}

/* A reduction ends by folding each output's partial results in halves. */
static double reduction_cycles(const struct chip *chip, const struct tile_op *op, size_t lanes) {
    double extent = (double)op->operands[0]->type.shape->dims[op->attributes[0]];
    double n_partials = op->n_attributes > 1 ? 1 : fmin(extent, SUM_LANES);
    return combiner_cycles(chip, op, lanes) * (1 + log2(n_partials) * n_partials / extent);
}

/* For each register of its tile. */
static double register_cycles(const struct chip *chip, const struct tile_op *op, size_t lanes) {
    if (is_left_to_scalar_unit(chip, op))
        return (double)lanes;
    switch (op->opcode) {
    case TILE_CONSTANT:
    case TILE_VLOAD:
    case TILE_YIELD:
        return 0;
    case TILE_DIV:
    case TILE_SQRT:
    case TILE_REM:
    case TILE_UDIV:
    case TILE_UREM:
        return tile_is_float(op->results[0]->type.element) && op->opcode != TILE_REM
                   ? chip->division_cycles
                   : LONG_FUNCTION;
    case TILE_MATH:
        return strncmp(op->text, "exp", 3) == 0 || strncmp(op->text, "log", 3) == 0 ||
                       strcmp(op->text, "rsqrt") == 0
                   ? EXP
                   : LONG_FUNCTION;
    case TILE_TAKE:
    case TILE_VIEW:
        return SHUFFLE;
    case TILE_HISTOGRAM:
        return (double)lanes;
    case TILE_REDUCE:
        return reduction_cycles(chip, op, lanes);
    case TILE_SCAN:
    case TILE_PREFIX_SUM:
        return scan_cycles(chip, op, lanes);
    default:
        return 1;
    }
}

/* A register loop does two loads and a store beside its arithmetic in each cycle. A warp is as
 * wide as its threads, whatever their type. */
static double group_cycles(const struct chip *chip, const struct tile_op *group) {
    bool is_simd = group->attributes[GROUP_MODE] == TILE_SIMD;
    size_t lanes = is_simd ? (size_t)group->attributes[SIMD_ACTIVE_LANES] : CHIP_WARP;
    double work = 0, n_loads = 0;
    TILE_EACH_OP (op, group->blocks[0]) {
        work += register_cycles(chip, op, lanes);
        n_loads += op->opcode == TILE_VLOAD;
        if (op->opcode == TILE_VLOAD && is_simd && tile_run_length(op->operands[0]) < lanes)
            work += SHUFFLE;
    }
    return (double)group->attributes[is_simd ? SIMD_TRIPS : SIMT_WARPS] *
           fmax(work, fmax(n_loads / 2, (double)group->n_results));
}

static bool is_strided(const struct sim_window *window) {
    const struct tile_op *view = window->view;
    return view && (uint64_t)view->attributes[view->n_attributes - 1] > 1;
}

static double vector_cycles(const struct chip *chip, const struct sim_op *own) {
    const struct tile_op *op = own->op;
    if (op->opcode == TILE_GROUP)
        return group_cycles(chip, op);
    size_t count = count_of(op), lanes = min_size(count, lanes_of(op));
    double cycles = register_cycles(chip, op, lanes);
    for (size_t i = 0; i < own->n_reads; i++)
        cycles += is_strided(&own->reads[i]) ? SHUFFLE : 0;
    return cycles * (double)div_up(count, lanes);
}

static double matrix_cycles(const struct chip *chip, const struct tile_op *op) {
    const int64_t *dims = op->results[0]->type.shape->dims;
    size_t n_blocks = div_up((size_t)dims[0], FRACTAL_ROWS) * div_up((size_t)dims[1], FRACTAL_ROWS);
    if (op->opcode == TILE_COPY)
        return (double)n_blocks;
    struct tile_type left = op->operands[0]->type;
    return (double)n_blocks * ceil((double)div_up((size_t)left.shape->dims[1], FRACTAL_ROWS) /
                                   chip->cube_rate[left.element]);
}

static double copy_cycles(const struct chip *chip, const struct sim_op *own) {
    if (own->access || own->reads[0].space == TILE_GM || own->writes[0].space == TILE_GM)
        return 0;
    struct tile_type type = own->writes[0].value->type;
    bool is_direct = own->reads[0].space == TILE_UB || own->writes[0].space == TILE_UB;
    return (double)(type.shape->count * stored_element_bytes(type.element)) /
           (is_direct ? chip->direct_bytes_per_cycle : chip->l0_bytes_per_cycle);
}

double sim_fixed_cycles(const struct chip *chip, const struct sim_op *own) {
    enum tile_pipe pipe = own->pipe;
    return chip->startup_cycles[pipe] + (pipe == PIPE_S
                                             ? (double)(SCALAR_ELEMENT * count_of(own->op))
                                         : pipe == PIPE_V ? vector_cycles(chip, own)
                                         : pipe == PIPE_M ? matrix_cycles(chip, own->op)
                                                          : copy_cycles(chip, own));
}

double sim_cycles_per_run(const struct sim_op *own) {
    if (own->pipe == PIPE_S)
        return own->op->opcode == TILE_ATOMIC ? SCALAR_ATOMIC : SCALAR_LOAD;
    return own->pipe == PIPE_V ? THREAD_RUN : COPY_RUN;
}
