/* kernel_run: a launch's task, which runs the pipe simulator on its stream's thread. No function
 * here needs the lock. */
#pragma once

#include "binary.h"

struct kernel_run {
    struct binary *binary;
    const char *call;
    uint32_t n_blocks;
    bool has_grid;
    const char *packed; /* the arguments: in `copy`, or behind a device address */
    char copy[];
};

aclError kernel_run_read_grid(const struct kernel_run *launch, uint32_t *grid);

/* A task's `run`, whose payload is the struct above. Call it without the lock. */
aclError kernel_run(void *payload);
