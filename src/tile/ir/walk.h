/* walk: what passes do to a whole program or block. */
#pragma once

#include "tile/ir/build.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `op` is a name to declare */
#define TILE_EACH_OP(op, block) for (struct tile_op *op = (block)->first; op; op = op->next)

typedef void tile_visit_fn(struct tile_op *op, void *context);

/* The operation, and then all within it. */
void tile_visit(struct tile_op *op, tile_visit_fn *visit, void *context);
void tile_visit_block(struct tile_block *block, tile_visit_fn *visit, void *context);

/* `b` inserts before the operation. What it inserts is not visited. */
typedef void tile_rewrite_fn(struct tile_builder *b, struct tile_op *op, void *context);

/* Visits the operations in order, each after those within it and after the replacements have been
 * put into its operands. `rewrite` may be NULL. */
void tile_rewrite(struct tile_program *program, struct tile_block *block, tile_rewrite_fn *rewrite,
                  void *context);

/* Removes an operation, whose results give way to these. */
void tile_replace(struct tile_op *op, struct tile_value *const *values);

/* A new operation like `op`, which has no blocks, on other operands. */
struct tile_value *tile_repeat(struct tile_builder *b, const struct tile_op *op,
                               struct tile_value *const *operands);

/* Where `images` keeps what stands for a value. At first that is the value itself. */
struct tile_value **tile_image(struct tile_program *program, struct tile_map *images,
                               struct tile_value *value);

/* A copy with all within it, on the images of its operands, and not yet inserted. Its results
 * become the images of the original's. */
struct tile_op *tile_clone(struct tile_builder *b, const struct tile_op *op,
                           struct tile_map *images);

/* Repeats a block of elementwise operations and constants on these values, which may be tiles where
 * its arguments are scalars. Writes what it yields. */
void tile_apply(struct tile_builder *b, struct tile_block *block,
                struct tile_value *const *arguments, struct tile_value **yielded);

/* Those of the operation and of all within it. */
unsigned tile_traits(struct tile_op *op);

/* The operation of `block` that is `op` or has it within, or NULL. */
struct tile_op *tile_enclosing(struct tile_op *op, const struct tile_block *block);

/* Numbers the values and the operations in order, and clears their notes. */
void tile_renumber(struct tile_program *program);

/* Removes the operations that nothing depends on. */
void tile_sweep(struct tile_program *program);

struct tile_uses {
    struct tile_op **users; /* in order, once for each operand */
    size_t count;
};

/* Renumbers the program, and gives the uses of each value by its id. */
struct tile_uses *tile_find_uses(struct tile_program *program);
