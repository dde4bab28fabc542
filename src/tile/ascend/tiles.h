/* tiles: what the passes share while tiles are values. */
#pragma once

#include "tile/ascend/ascend.h"

static inline enum tile_space space_of(const struct tile_value *tile) {
    return tile->space ? tile->space : TILE_UB;
}

static inline bool is_in_ub(const struct tile_value *value) {
    return !tile_is_scalar(value) && !value->space;
}

static inline bool is_control(const struct tile_op *op) {
    return op->opcode == TILE_IF || op->opcode == TILE_FOR || op->opcode == TILE_WHILE;
}

/* Whether it stands in the block of an access, a fold or a group, and so has no buffer. */
bool is_inner(const struct tile_op *op);

/* The argument or result that gets this operand of a loop or a yield, or NULL. */
struct tile_value *edge_target(const struct tile_op *op, size_t operand);

/* A `for` has its results in its arguments' places, and a `while` its body's arguments in its
 * results'. This gives the other of the two, or NULL. */
struct tile_value *edge_twin(const struct tile_value *target);

struct tile_builder builder_after(struct tile_program *program, const struct tile_value *value);

struct tile_value *make_undefined(struct tile_builder *b, struct tile_type type,
                                  enum tile_space space);

/* A scalar is repeated, and then needs `shape`. Otherwise that may be NULL. */
struct tile_value *make_copy(struct tile_builder *b, struct tile_value *source,
                             const struct tile_shape *shape, enum tile_space space);

/* A view that stays in its source's memory and is folded into nothing. `shift` may be NULL. */
struct tile_value *make_window(struct tile_builder *b, struct tile_value *source,
                               const struct tile_shape *shape, struct tile_layout layout,
                               struct tile_value *shift);

struct tile_value *make_insert(struct tile_builder *b, struct tile_value *whole,
                               struct tile_value *piece, struct tile_layout layout,
                               struct tile_value *shift);

/* A counted loop that carries these values, each in its memory. */
struct tile_op *new_loop(struct tile_builder *b, size_t n_trips, size_t n_carried,
                         struct tile_value *const *inits, struct tile_builder *body);
struct tile_value *end_loop(struct tile_builder *b, struct tile_op *loop, struct tile_builder *body,
                            struct tile_value *const *yielded);

/* The matrix that this value is the transpose of, or NULL. */
struct tile_value *transposed_source(const struct tile_value *value);

/* Moves the arithmetic on scalars out of a block access's block. */
void lift_scalars(struct tile_op *access);

/* Whether it may write GM, between `first` and `last`, which are in one block and do not count. */
bool writes_between(const struct tile_op *first, const struct tile_op *last);

/* Whether an operation on tiles in the workspace is left to the scalar unit. */
bool works_in_workspace(const struct tile_op *op);
