/* summary: the figures that every report draws from a record. It borrows the record. */
#pragma once

#include "tile/sim/record.h"

enum {
    REPORT_PIPES = 9,
    REPORT_COSTLIEST = 20
};

/* A pipe of a kind of core. */
struct report_pipe {
    const char *key; /* "cube.M" */
    bool is_cube;
    enum tile_pipe pipe;
};

/* In the order in which data passes them. */
extern const struct report_pipe report_pipes[REPORT_PIPES];

static inline bool report_core_has(const struct sim_core *core, const struct report_pipe *pipe) {
    return pipe->is_cube == (core->kind == CORE_CUBE);
}

/* Shares of the run's cycles. */
struct report_load {
    size_t n_cores;       /* that ran and have this pipe */
    double busy, waiting; /* their means */
    double most_busy;     /* on any one of them */
};

struct report_bottleneck {
    const char *kind;               /* "launch", "bandwidth", "pipe", "imbalance" or "waiting" */
    const struct report_pipe *pipe; /* the busiest; NULL if none worked */
    char sentence[256];
};

struct report_summary {
    const isotile_simulation *record;
    double microseconds; /* with the launch's overhead */
    size_t n_groups;     /* that ran */
    double bandwidth; /* the share of the cycles that the copied bytes need at the chip's rates */
    struct report_load loads[REPORT_PIPES];
    size_t used_bytes[TILE_SPACE_COUNT]; /* to the end of the highest buffer */
    struct report_bottleneck bottleneck;
    const struct sim_site *costliest[REPORT_COSTLIEST]; /* instructions, and no waits */
    size_t n_costliest;
};

void report_summarise(const isotile_simulation *record, struct report_summary *summary);
