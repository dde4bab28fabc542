/* ascend: the passes from the tile IR to a pipe program. docs/ascend-compiler.md describes them.
 *
 * Up to "registers" tiles are values, each in one memory; a tile without a space is in UB. From
 * "buffers" on, instructions write buffers, and variables hold what loops carry. Up to "cores"
 * there is one program for a group of cores, whose order is a valid order of all its instructions.
 * Every wait follows its set in that order, which is why no compiled program can deadlock. */
#pragma once

#include "tile/passes/passes.h"
#include "tile/pipe/program.h"

enum ascend_pipelining {
    PIPELINING_OFF,
    PIPELINING_UNROLL,
    PIPELINING_SKEW,
    PIPELINING_DYNAMIC,
    PIPELINING_COUNT
};

enum ascend_vector_mode {
    VECTOR_MIXED,
    VECTOR_SIMD,
    VECTOR_SIMT,
    VECTOR_MODE_COUNT
};

/* How one attempt compiles. */
struct ascend_choices {
    enum ascend_pipelining pipelining;
    enum ascend_vector_mode vector_mode;
    size_t n_slots;
    size_t most_sums; /* that one loop carries in L0C */
    bool splits, reassociates, has_disjoint_tensors, is_rehearsal;
    /* By memory, the largest tile: in elements for UB and L0C, and otherwise in bytes. */
    size_t limits[TILE_SPACE_COUNT];
};

struct ascend_plan {
    struct ascend_choices choices;
    bool is_split, is_mixed, has_cube, has_flags;
    size_t n_pipelines, most_sums;
    struct tile_block **homes; /* of each buffer */
    struct tile_map turns;     /* by block */
    /* After a failure for lack of room. */
    enum tile_space overflowed;
    size_t largest; /* tile in there, in the unit of its limit */
};

tile_pass_fn ascend_rehearse, ascend_legalise, ascend_narrow, ascend_tile_dots, ascend_place,
    ascend_fold, ascend_route, ascend_feed, ascend_retile, ascend_split, ascend_promote, ascend_map,
    ascend_fuse, ascend_use_registers, ascend_make_buffers, ascend_coalesce, ascend_find_stages,
    ascend_multibuffer, ascend_plan_memory, ascend_insert_flags, ascend_insert_barriers,
    ascend_share, ascend_part_cores, ascend_schedule;
