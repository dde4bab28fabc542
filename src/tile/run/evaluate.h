/* evaluate: the definition of the elementwise operations, on the bits of single elements.
 * Narrow floats are computed in f32 and rounded after every operation. */
#pragma once

#include "tile/ir/ir.h"
#include "tile/math/functions.h"

struct tile_evaluation {
    enum tile_opcode opcode;
    enum tile_element from, to; /* of the last operand, and of the result */
    int64_t scale;
    const struct tile_function *function;
};

struct tile_evaluation tile_evaluation(const struct tile_op *op);
int64_t tile_evaluate(const struct tile_evaluation *evaluation, const int64_t operands[3]);

/* Integers count as signed. */
double tile_to_double(enum tile_element element, int64_t bits);
int64_t tile_from_double(enum tile_element element, double number);

/* Element i of a tile, or of memory. */
int64_t tile_get(enum tile_element element, const void *tile, size_t i);
void tile_set(enum tile_element element, void *tile, size_t i, int64_t bits);

/* The same for a value's storage, where a scalar stands for every element. */
static inline int64_t tile_element_of(const struct tile_value *value, const void *storage,
                                      size_t i) {
    return tile_get(value->type.element, storage, tile_is_scalar(value) ? 0 : i);
}

static inline char *tile_address(int64_t bits) {
    return (char *)(uintptr_t)bits; /* NOLINT(performance-no-int-to-ptr) */
}
