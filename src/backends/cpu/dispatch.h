/* dispatch: runs one operator on a pool, with its vector kernel or else with its definition.
 * `kernels` may be NULL. */
#pragma once

#include "backends/cpu/kernels.h"

size_t cpu_workspace_bytes(const struct cpu_kernels *kernels, const struct op *op,
                           size_t n_threads);
void cpu_run(const struct cpu_kernels *kernels, const struct op *op, struct pool *pool,
             void *workspace);
