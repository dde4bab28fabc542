/* registers: what fusion and the register loops share. */
#pragma once

#include "tile/ascend/tiles.h"

static inline bool is_gather(const struct tile_op *op) {
    return op->opcode == TILE_LOAD || op->opcode == TILE_STORE || op->opcode == TILE_ATOMIC;
}

static inline bool is_register_work(const struct tile_op *op) {
    return tile_is_elementwise(op) || is_gather(op) || op->opcode == TILE_IOTA ||
           op->opcode == TILE_REDUCE;
}

static inline bool computes_floats(const struct tile_op *op) {
    return !is_gather(op) && tile_is_float(op->results[0]->type.element);
}
