/* build: makes operations. Each is verified as it is inserted. The functions that return a value
 * fold what is plain to see, and may give an existing one. */
#pragma once

#include "tile/ir/ir.h"

struct tile_builder {
    struct tile_program *program;
    struct tile_block *block;
    struct tile_op *before; /* NULL: at the block's end */
    struct tile_location location;
};

#define TILE_VALUES(...) ((struct tile_value *[]){__VA_ARGS__})

static inline struct tile_builder tile_builder_before(struct tile_program *program,
                                                      struct tile_op *op) {
    return (struct tile_builder){program, op->parent, op, op->location};
}

/* The parts of an operation, which is not in a block until tile_insert. */
struct tile_op *tile_new_op(struct tile_builder *b, enum tile_opcode opcode, size_t n_operands,
                            struct tile_value *const *operands);
void tile_add_operand(struct tile_program *program, struct tile_op *op, struct tile_value *value);
void tile_add_attribute(struct tile_program *program, struct tile_op *op, int64_t attribute);
struct tile_value *tile_add_result(struct tile_program *program, struct tile_op *op,
                                   struct tile_type type);
struct tile_value *tile_add_argument(struct tile_program *program, struct tile_block *block,
                                     struct tile_type type);

/* Returns a builder for the new block. */
struct tile_builder tile_add_block(struct tile_builder *b, struct tile_op *op);

/* Returns the first result, if there is one. */
struct tile_value *tile_insert(struct tile_builder *b, struct tile_op *op);
void tile_remove(struct tile_op *op);
void tile_move(struct tile_op *op, struct tile_block *block, struct tile_op *before);
void tile_yield(struct tile_builder *b, size_t n_values, struct tile_value *const *values);

/* A `for` whose carried values begin as `inits`. `*body` is set to build its block, whose arguments
 * are the counter and the carried values. The caller yields there, and then inserts it. */
struct tile_op *tile_new_for(struct tile_builder *b, struct tile_value *const range[FOR_CARRIED],
                             size_t n_carried, struct tile_value *const *inits,
                             struct tile_builder *body);

/* The same over constant i32 bounds, in steps of 1. */
struct tile_op *tile_new_counted_for(struct tile_builder *b, int64_t first, int64_t end,
                                     size_t n_carried, struct tile_value *const *inits,
                                     struct tile_builder *body);

/* An `if` without results. The caller yields in both branches, and then inserts it. */
struct tile_op *tile_new_if(struct tile_builder *b, struct tile_value *condition,
                            struct tile_builder branches[2]);

/* A print, assertion or check that has the program's ids, and awaits its other operands. */
struct tile_op *tile_new_speaker(struct tile_builder *b, enum tile_opcode opcode, const char *text);

struct tile_value *tile_constant(struct tile_builder *b, enum tile_element element, int64_t bits);
struct tile_value *tile_number(struct tile_builder *b, enum tile_element element, double number);
struct tile_value *tile_launch_value(struct tile_builder *b, enum tile_launch_value which);

bool tile_is_constant(const struct tile_value *value, int64_t *bits);
bool tile_equals(const struct tile_value *value, int64_t bits);

/* The scalar that a tile repeats, or else the value itself. */
struct tile_value *tile_unsplat(struct tile_value *value);

/* Gives an elementwise operation its result, and inserts or folds it. */
struct tile_value *tile_finish(struct tile_builder *b, struct tile_op *op,
                               enum tile_element element);

struct tile_value *tile_unary(struct tile_builder *b, enum tile_opcode opcode,
                              struct tile_value *x);
struct tile_value *tile_binary(struct tile_builder *b, enum tile_opcode opcode,
                               struct tile_value *x, struct tile_value *y);

/* With a constant of x's type on the right. */
struct tile_value *tile_immediate(struct tile_builder *b, enum tile_opcode opcode,
                                  struct tile_value *x, int64_t bits);
struct tile_value *tile_select(struct tile_builder *b, struct tile_value *condition,
                               struct tile_value *if_true, struct tile_value *if_false);
struct tile_value *tile_cast(struct tile_builder *b, enum tile_opcode opcode, struct tile_value *x,
                             enum tile_element element);
struct tile_value *tile_addptr(struct tile_builder *b, struct tile_value *pointer,
                               struct tile_value *offset, int64_t scale);

/* The integer type of an element's width. */
enum tile_element tile_bits_element(enum tile_element element);
