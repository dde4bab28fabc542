/* program: a pipe program, which docs/pipe-programs.md describes. It is a tile program with a chip,
 * whose body declares buffers and has a block for each kind of core.
 *
 * In such a block, an operation with a pipe is an instruction. Its tile operands and its targets
 * are windows on buffers, and its blocks are ordinary tile IR without loops. Everything else is the
 * scalar unit's own work: arithmetic, variables, control flow that carries no values, windows, and
 * issuing flags and barriers. */
#pragma once

#include "tile/pipe/chip.h"

/* Attributes. */
enum {
    BUFFER_SPACE,
    BUFFER_ADDRESS,
    BUFFER_SLOTS,
    FLAG_FROM = 0,
    FLAG_TO,
    FLAG_ID,
    FLAG_IDS, /* only with an operand, which picks one of so many ids */
    GROUP_MODE = 0,
    SIMD_LANES, /* of a register */
    SIMD_TRIPS,
    SIMD_ACTIVE_LANES,
    SIMT_WARPS = 1
};

/* A window is a buffer, then perhaps a slot of it, then perhaps a vector core's instance of that,
 * then perhaps a view. These give a window's part of that kind, or NULL. */
const struct tile_op *pipe_window_part(const struct tile_value *window, enum tile_opcode opcode);

static inline enum tile_space pipe_space_of(const struct tile_value *window) {
    return (enum tile_space)pipe_window_part(window, TILE_BUFFER)->attributes[BUFFER_SPACE];
}

static inline enum tile_space buffer_space(const struct tile_op *declaration) {
    return (enum tile_space)declaration->attributes[BUFFER_SPACE];
}

static inline size_t buffer_slot_bytes(const struct tile_op *declaration) {
    return slot_bytes(declaration->results[0]->type, buffer_space(declaration));
}

static inline size_t buffer_bytes(const struct tile_op *declaration) {
    return buffer_slot_bytes(declaration) * (size_t)declaration->attributes[BUFFER_SLOTS];
}

/* Which of so many slots or ids a turn picks. */
static inline size_t pipe_turn(int64_t turn, int64_t n) {
    return (size_t)((turn % n + n) % n);
}

/* Of the elements of an operation's tiles, as buffers hold them. */
size_t pipe_widest_bytes(const struct tile_op *op);

static inline bool pipe_is_flag(const struct tile_op *op) {
    return op->opcode >= TILE_SET_FLAG && op->opcode <= TILE_TEST_FLAG;
}

static inline bool pipe_crosses_cores(const struct tile_op *flag) {
    return flag->attributes[FLAG_FROM] >= TILE_PIPE_COUNT ||
           flag->attributes[FLAG_TO] >= TILE_PIPE_COUNT;
}

/* Fails unless a program that passed tile_verify has the form above, and each core uses only pipes
 * that it has. Addresses, paths and order are for the simulator to judge. */
void pipe_verify(struct tile_program *program);
