/* passes: from a kernel's text to the program that a target emits. Each pass has a file and a row
 * in one table, and keeps the bits of every result. The program is verified after each. */
#pragma once

#include "tile/ir/scanner.h"
#include "tile/ir/view.h"
#include "tile/ir/walk.h"

typedef void tile_pass_fn(struct tile_program *program);

struct tile_pass {
    const char *name;
    tile_pass_fn *run;
    bool is_optional;
};

/* The first is "parse". */
extern const struct tile_pass tile_passes[];
extern const size_t tile_n_passes;

struct tile_request {
    struct slice text;
    const char *source_name;
    const char *disable;   /* may be NULL */
    const char *last_pass; /* NULL: all */
    bool checks_bounds;    /* then that pass runs even after a last pass before it */
};

/* A tile_work_fn that fills an empty program. Afterwards no value or operation has a note. */
void tile_compile(struct tile_program *program, void *request);

bool tile_is_blockified(const struct tile_program *program);

tile_pass_fn tile_check_bounds, tile_blockify, tile_carry_offsets, tile_find_blocks, tile_decompose,
    tile_legalise, tile_hoist, tile_simplify, tile_fuse, tile_group, tile_borrow;

/* What a group can hold: work on tiles, one element at a time, and at most one reduction or store,
 * which comes last. The domain is the shape that it loops over. */
bool tile_is_fusable(const struct tile_op *op);
const struct tile_shape *tile_domain(const struct tile_op *op);

/* Whether a fusable operation reads this operand other than at its own position. */
bool tile_reads_elsewhere(const struct tile_op *op, const struct tile_value *operand);

/* Moves operations, given last first, into a new group before `anchor`, which may be one of them.
 */
void tile_make_group(struct tile_program *program, const struct tile_uses *uses,
                     struct tile_op *const *members, size_t n_members, struct tile_op *anchor);

/* Undoes groups and borrowing, so that text from after those passes can go through all again. */
tile_pass_fn tile_ungroup;
