/* prepared: what all simulations of one program need to know of it. It lives in the program. */
#pragma once

#include "tile/pipe/program.h"
#include "tile/run/evaluate.h"

struct sim_window {
    const struct tile_value *value;
    const struct tile_op *buffer, *view, *far; /* the last two may be NULL */
    const struct tile_value *turn;             /* may be NULL */
    enum tile_space space;
};

/* An operation in a core's block. */
struct sim_op {
    const struct tile_op *op;
    struct tile_evaluation evaluation; /* of arithmetic on scalars */
    uint32_t site;
    enum tile_pipe pipe;                /* whose queue it joins, if any */
    const struct tile_value **captures; /* the scalars that it takes with it */
    struct sim_window *reads, *writes;
    size_t n_captures, n_reads;
    const struct tile_op *access;     /* the last of GM within it, or NULL */
    const char *illegality;           /* NULL if the chip has such an instruction */
    double cycles;                    /* apart from those that depend on what it finds in GM */
    size_t n_steps, n_fallback_steps; /* the second in the block of an access whose guard fails */
    size_t n_writers;                 /* of GM within it, with all atomics */
    bool polls;
    /* The rest of the lane is behind it without a barrier. For S that is the whole core, which
     * waits for what the scalar unit reads, and not for what it only writes. */
    bool holds_lane;
};

struct sim_program {
    struct sim_op *ops; /* by id */
    const struct sim_op **sites;
    const struct tile_block *blocks[1 + CHIP_VECTOR_CORES]; /* the cube core's first; may be NULL */
    size_t n_sites, most_captures, interpreter_bytes;
    size_t used_bytes[TILE_SPACE_COUNT];
    bool has_atomics, has_threads;
    bool checks_bounds;  /* by itself, and knows which pointers come from which tensor */
    bool is_vector_only; /* then each vector core has a share of the grid to itself */
};

/* legal.c */
#define SIM_FOREIGN_START "a dot starts from a scalar, or from its own target"
const char *sim_find_illegality(struct tile_program *program, const struct sim_op *instruction,
                                bool is_on_cube);

/* cost.c */
double sim_fixed_cycles(const struct chip *chip, const struct sim_op *instruction);

/* For each stretch of GM that it cannot reach by a stride. */
double sim_cycles_per_run(const struct sim_op *instruction);
