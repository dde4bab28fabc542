/* emit: writes a program that has been through all passes as C. Nothing that a user named gets into
 * that source: values are numbers, and messages stay in the IR, at their sites. */
#pragma once

#include "base/buf.h"
#include "tile/math/functions.h"
#include "tile/passes/passes.h"

struct tile_site {
    const struct tile_op *op;
    const struct tile_function *function; /* of a TILE_MATH */
};

struct tile_source {
    size_t n_lanes;        /* given: how many f32 a register holds; 1, 4, 8 or 16 */
    struct buf text, body; /* the caller frees both */
    size_t scratch_bytes;
    struct tile_site *sites;
    size_t n_sites;
};

/* A tile_work_fn for a struct tile_source. */
void tile_emit(struct tile_program *program, void *source);

/* The rest is private to this folder. */

/* A tile outside a group has one as its note. A yield has as its note, for each operand, a slot
 * through which it must go, or NULL. Returns the bytes of all. */
struct slot {
    size_t offset, n_bytes, n_holders;
    struct slot *next_free;
};
size_t plan_scratch(struct tile_program *program);

/* What a yield's operands, from `*skipped` on, are assigned to. */
struct tile_value *const *yield_targets(const struct tile_block *block, size_t *skipped);

struct emitter {
    struct tile_program *program;
    struct tile_source *source;
    int depth;
    size_t widths; /* the sum of those that are used */
};

/* Writes a line. One that ends with a brace opens a level, and one that begins with it
 * closes one. */
void put(struct emitter *e, const char *format, ...) PRINTF_LIKE(2, 3);

/* A string in the program's arena. */
const char *text(struct emitter *e, const char *format, ...) PRINTF_LIKE(2, 3);

static inline const char *type_of(const struct tile_value *value) {
    return tile_elements[value->type.element == TILE_PTR ? TILE_I64 : value->type.element].name;
}

size_t add_site(struct emitter *e, const struct tile_op *op);

/* The expression of an elementwise operation, a constant, a load or a store on these operands. */
const char *expression(struct emitter *e, const struct tile_op *op, size_t n_lanes,
                       const char *const *operands);

/* Writes the statements of an operation's combiner. `left` names variables, which get
 * its results. */
void emit_combiner(struct emitter *e, const struct tile_op *op, size_t n_lanes,
                   const char *const *left, const char *const *right);

/* Declares a tile's pointer, to its slot, and any strides that are variables. */
void declare_tile(struct emitter *e, const struct tile_value *tile);

/* The block access whose tensor a tile may be in, or NULL. */
const struct tile_op *lender_of(const struct tile_value *tile);

/* The number of one of a block access's operands. */
static inline size_t block_part(const struct tile_op *op, enum tile_block_part part, size_t axis) {
    return op->operands[tile_block_operand(op, part, axis)]->id;
}

/* In bytes: factor, times the variable if there is one. */
struct stride {
    int64_t factor;
    const char *variable;
};
struct stride stride_of(struct emitter *e, const struct tile_value *tile, size_t axis);
const char *stride_text(struct emitter *e, struct stride stride);

void emit_block(struct emitter *e, const struct tile_block *block);
void emit_execute(struct emitter *e, const struct tile_op *op);
void emit_group(struct emitter *e, const struct tile_op *group);
void emit_load_block(struct emitter *e, const struct tile_op *op);
void emit_store_block(struct emitter *e, const struct tile_op *op);

/* Before a group: points its result into the tensor, if the store that follows allows that. */
void emit_direct_store(struct emitter *e, const struct tile_op *group);

/* For rows whose front is borrowed. find_front borrows if the condition holds. move_row_end does
 * the rest, in an if that it leaves open. */
bool has_front(const struct tile_value *tile);
void declare_histories(struct emitter *e);
void find_front(struct emitter *e, const struct tile_op *op, const char *condition);
void move_row_end(struct emitter *e, const struct tile_op *op);

/* Opens a loop over the stretches of a group's innermost axis in which no row changes its place.
 * The caller moves j on to `stop`, and finds such a row at v<id>_now. */
void open_stretches(struct emitter *e, const struct tile_op *group, int64_t extent);

/* For the inside of a loop over i0. */
void emit_prefetches(struct emitter *e, const struct tile_op *group);
