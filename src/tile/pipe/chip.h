/* chip: what the compiler and the simulator know of an Ascend chip. The rates are constants of a
 * model, and no data sheet; docs/pipe-simulator.md gives their sources.
 *
 * A chip has groups of one cube core and two vector cores. */
#pragma once

#include "tile/ir/ir.h"

enum {
    CHIP_VECTOR_CORES = 2,   /* in a group */
    CHIP_PIPE_FLAGS = 7,     /* usable ids for each ordered pair of a core's pipes */
    CHIP_CORE_FLAGS = 14,    /* and for each direction between cube and vector */
    CHIP_ALL_PIPE_FLAGS = 8, /* with those that are left to Ascend C */
    CHIP_ALL_CORE_FLAGS = 16,
    CHIP_REGISTER_BYTES = 256,
    CHIP_REGISTERS = 32,
    CHIP_WARP = 32,
    FRACTAL_ROWS = 16,
    FRACTAL_ROW_BYTES = 32,
    /* The matrix unit keeps its order by itself after a result of so many 16 x 16 blocks. */
    CHIP_ORDERED_BLOCKS = 10
};

struct chip {
    const char *name;
    size_t n_groups;
    size_t capacity_bytes[TILE_SPACE_COUNT]; /* that of GM is a group's workspace */
    size_t simt_ub_bytes;   /* what the data cache leaves to a program with SIMT; 0: no SIMT */
    bool has_registers;     /* the vector unit computes in them, and keeps its order by itself */
    bool has_direct_copies; /* L0C to UB, UB to L1, and flags to one vector core */
    double clock_ghz, launch_us;
    double gm_bytes_per_ns, l2_bytes_per_ns; /* of the whole chip */
    size_t l2_bytes;
    double gm_bytes_per_cycle, l0_bytes_per_cycle, direct_bytes_per_cycle; /* of one pipe */
    double cube_rate[TILE_ELEMENT_COUNT]; /* 16 x 16 x 16 products a cycle; 0: it lacks the type */
    double division_cycles;               /* for a register */
    double startup_cycles[TILE_PIPE_COUNT];
};

extern const struct chip chips[];
extern const size_t n_chips;
#define CHIP_NAMES "ascend-a2, ascend-a3, ascend-950"

/* NULL if there is none. */
const struct chip *chip_find(const char *name, size_t n_bytes);

/* Whether an instruction on this pipe may take a tile from one space to the other. */
bool chip_can_move(const struct chip *chip, enum tile_pipe pipe, enum tile_space from,
                   enum tile_space to);

bool core_has_pipe(bool is_cube, int64_t pipe);

/* Whether this instruction has ended before the next one on its pipe begins, without a barrier. */
bool chip_keeps_order(const struct chip *chip, const struct tile_op *instruction);

static inline size_t space_alignment(enum tile_space space) {
    return space >= TILE_L0A && space <= TILE_L0C ? 512 : 32;
}

static inline bool space_is_fractal(enum tile_space space) {
    return space >= TILE_L1 && space <= TILE_L0C;
}

/* In a buffer, an i1 takes a byte. */
static inline size_t stored_element_bytes(enum tile_element element) {
    return element == TILE_I1 ? 1 : tile_elements[element].n_bytes;
}

/* Where element (row, column) of a matrix is in the fractal layout, in elements. */
static inline size_t fractal_index(size_t n_rows, size_t element_bytes, size_t row, size_t column) {
    size_t width = FRACTAL_ROW_BYTES / element_bytes;
    return (column / width * round_up(n_rows, FRACTAL_ROWS) + row) * width + column % width;
}

/* The distance between a buffer's slots, with padding and alignment. */
size_t slot_bytes(struct tile_type type, enum tile_space space);
