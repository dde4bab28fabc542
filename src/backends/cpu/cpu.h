/* cpu: the back end for the host's own processor. */
#pragma once

#include "runtime/device.h"

struct cpu_kernels;

/* The `index`th instruction set that this processor can run, from the slowest.
 * NULL past the last. */
const char *cpu_isa_name(size_t index);

/* A NULL `isa` picks the fastest. The scalar definitions are no kernels: NULL. */
isotile_status cpu_find_kernels(const char *isa, const struct cpu_kernels **kernels,
                                isotile_error *err);

/* A NULL `isa` picks the fastest, and zero threads as many as there are cores. */
isotile_status cpu_open(const char *isa, size_t n_threads, struct device **device,
                        isotile_error *err);

/* The same with a table of kernels, which the caller knows to run here. With none, the device runs
 * the scalar definitions. */
isotile_status cpu_open_with(const struct cpu_kernels *kernels, size_t n_threads,
                             struct device **device, isotile_error *err);
