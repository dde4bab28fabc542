/* arguments: what --arg gives to a kernel's parameters, and what --save takes from them.
 * Each tensor has a made-up address, far from the others, so that a stray access reaches nothing
 * and a simulation's messages are the same in every run. */
#pragma once

#include "cli/command.h"
#include "cli/tensor.h"

/* Each array has an item for each parameter. */
struct arguments {
    isotile_kernel_info kernel;
    uint64_t *bits;
    isotile_extent *extents;
    struct cli_tensor *tensors;
};

/* Borrows the kernel, and notes the defaults that it takes. Close `arguments` whatever
 * the result. */
isotile_status arguments_create(const isotile_kernel *kernel, const struct options *options,
                                struct arguments *arguments, isotile_error *err);

/* For isotile_simulate_options, with the arguments as its context. */
void *arguments_reach(void *context, uint64_t address, size_t n_bytes);

isotile_status arguments_save(const struct arguments *arguments, const struct options *options,
                              isotile_error *err);
void arguments_close(struct arguments *arguments);

/* What follows the = of NAME=VALUE, or NULL if either side is empty. */
const char *argument_value(const char *assignment);
