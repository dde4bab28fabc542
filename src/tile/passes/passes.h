/* passes: from a kernel's text to the program that a target emits. Each pass has a file and a row
 * in one table, and keeps the bits of every result. The program is verified after each. */
#pragma once

#include "tile/ir/scanner.h"
#include "tile/ir/view.h"
#include "tile/ir/walk.h"

typedef void tile_pass_fn(struct tile_program *program);

enum {
    FOR_CPU = 1,
    FOR_ASCEND = 2
};

struct tile_pass {
    const char *name;
    tile_pass_fn *run;
    unsigned targets;
    bool is_optional;
};

/* The passes for FOR_CPU or FOR_ASCEND in their order, and then NULL. The first is "parse". */
const struct tile_pass *tile_pass(unsigned target, size_t index);

struct tile_request {
    struct slice text;
    const char *source_name;
    const char *disable;   /* may be NULL, and may name the passes of any target */
    const char *last_pass; /* NULL: all */
    bool checks_bounds;    /* then that pass runs even after a last pass before it */
};

/* A tile_work_fn that fills an empty program, which for Ascend has its chip and plan. Afterwards no
 * value or operation has a note. */
void tile_compile(struct tile_program *program, void *request);

struct scanner tile_scan_request(struct tile_program *program, const struct tile_request *request);

bool tile_is_blockified(const struct tile_program *program);

tile_pass_fn tile_check_bounds, tile_blockify, tile_carry_offsets, tile_find_blocks, tile_decompose,
    tile_legalise, tile_hoist, tile_simplify, tile_fuse, tile_group, tile_borrow;

/* The pass "simplify" without its sweep. */
tile_pass_fn tile_merge_equals;

/* A dot of operands of the result's type, as a loop that adds one outer product for each k. */
struct tile_value *tile_dot_by_loop(struct tile_builder *b, struct tile_value **in,
                                    const struct tile_shape *shape);

/* What a group can hold: work on tiles, one element at a time, and at most one reduction or store,
 * which comes last. The domain is the shape that it loops over. */
bool tile_is_fusable(const struct tile_op *op);
const struct tile_shape *tile_domain(const struct tile_op *op);

/* Whether a fusable operation reads this operand other than at its own position. */
bool tile_reads_elsewhere(const struct tile_op *op, const struct tile_value *operand);

/* A target's say in fusion. `admits` may be NULL, and gets the members last first. */
struct tile_fusion {
    bool (*is_fusable)(const struct tile_op *op);
    bool (*admits)(const struct tile_program *program, const struct tile_op *op,
                   struct tile_op *const *members, size_t n_members);
};

void tile_form_groups(struct tile_program *program, const struct tile_fusion *fusion);

/* Moves operations, given last first, into a new group before `anchor`, which may be
 * one of them. */
void tile_make_group(struct tile_program *program, const struct tile_uses *uses,
                     struct tile_op *const *members, size_t n_members, struct tile_op *anchor);

/* Undoes groups and borrowing, so that text from after those passes can go through all again. */
tile_pass_fn tile_ungroup;
