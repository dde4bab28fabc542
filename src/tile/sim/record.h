/* record: what a simulation leaves behind, for the reports to show. It owns all that it points to.
 * Times are modelled cycles since the cores began, and so leave out the launch's overhead. */
#pragma once

#include "tile/pipe/chip.h"

/* Where something stands: in the kernel's source, if that is known, and in the pipe program. For a
 * program written by hand the two are the same. */
struct sim_place {
    const char *file; /* may be NULL */
    size_t line, text_line;
};

/* An instruction, a flag or a barrier of the program. The totals are over all cores. */
struct sim_site {
    const char *name;    /* "load_block", or a call of Ascend C */
    const char *summary; /* "load_block f16[128, 64] to l1", "wait_flag MTE2 to V" */
    struct sim_place place;
    enum tile_pipe pipe;
    bool is_wait;
    uint64_t n_runs;
    double cycles; /* of work, or for a wait of waiting */
};

struct sim_buffer {
    const char *type; /* "f16[128, 64]" */
    struct sim_place place;
    enum tile_space space;
    size_t address, slot_bytes, n_slots;
};

struct sim_pipe_totals {
    double busy_cycles, waiting_cycles; /* the second for flags */
    uint64_t n_instructions;
};

/* A core that ran. */
struct sim_core {
    size_t group;
    enum tile_pipe kind; /* CORE_CUBE, CORE_VECTOR0 or CORE_VECTOR1 */
    struct sim_pipe_totals pipes[TILE_PIPE_COUNT];
};

/* A moment on a pipe. `core` is an index into `cores`. */
struct sim_point {
    uint16_t core, pipe;
    double time;
};

/* An instruction at work, or a wait that held its pipe. A pipe's spans ascend, and
 * never overlap. */
struct sim_span {
    struct sim_point start;
    double end;
    uint32_t site;
    bool is_wait;
};

/* From a flag's set to the end of its wait. */
struct sim_arrow {
    struct sim_point from, to;
    uint32_t site, id; /* of the wait */
};

enum sim_fault {
    SIM_RACE,
    SIM_DOUBLE_SET,
    SIM_DEADLOCK,
    SIM_FLAG_LEFT_SET,
    SIM_OVERFLOW,
    SIM_MISALIGNMENT,
    SIM_ILLEGAL_INSTRUCTION,
    SIM_UNWRITTEN_READ,
    SIM_OUT_OF_BOUNDS,
    SIM_STEP_LIMIT,
    SIM_FAULT_COUNT
};
extern const char *const sim_fault_names[SIM_FAULT_COUNT]; /* "race", "double set" */

struct sim_finding {
    enum sim_fault fault;
    const char *message; /* whole, with the fault's name and the places */
    struct sim_place places[2];
    size_t n_places;
    double time;
};

struct isotile_simulation {
    struct arena arena;
    const char *kernel_name;
    const struct chip *chip;
    uint32_t grid[3];
    bool is_timing_only, has_timeline;
    bool is_timeline_cut;      /* each group keeps only so many of its first spans and arrows */
    const char *failure;       /* the message of a failed assertion or bounds check, or NULL */
    double cycles;             /* until the last pipe ended, or a fault ended the run */
    double gm_bytes, l2_bytes; /* copied from or to GM: those that missed L2, and those that hit */
    size_t capacity_bytes[TILE_SPACE_COUNT]; /* for this program */
    struct sim_site *sites;
    struct sim_buffer *buffers;
    struct sim_core *cores; /* by group, and then by kind */
    struct sim_span *spans;
    struct sim_arrow *arrows;
    struct sim_finding *findings;
    size_t n_sites, n_buffers, n_cores, n_spans, n_arrows, n_findings;
};

static inline double sim_cycles_to_us(const isotile_simulation *simulation, double cycles) {
    return cycles / (simulation->chip->clock_ghz * 1e3);
}
