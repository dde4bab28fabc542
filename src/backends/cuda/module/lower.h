/* lower: which kernels an operator takes, in what grids, and how they share the workspace. It reads
 * no operand, so equal operators give equal launches. */
#pragma once

#include "backends/cuda/launch.h"
#include "runtime/device.h"

struct launch {
    enum kernel kernel;
    unsigned grid_x, grid_y, n_threads, shared_bytes;
    struct arguments arguments;
};

struct launches {
    struct launch *items;
    size_t count, capacity;
    bool failed; /* memory was short */
};

bool lower_is_possible(const struct op *op);

/* Adds the launches, and returns the bytes of workspace that serve so many rows or fewer. Both
 * pointers may be NULL. */
size_t lower(const struct op *op, void *workspace, struct launches *launches);

/* For any operator of a step within the limits. */
size_t lower_most_workspace(const struct step_limits *most);
