/* loader: the back end for NVIDIA's GPUs, which is a module. */
#pragma once

#include "backends/registry.h"

size_t cuda_count(void);
isotile_status cuda_open(size_t index, const struct device_options *options, struct device **device,
                         isotile_error *err);

/* Says whether there is a GPU to use, or else why not. */
isotile_status cuda_check(isotile_error *err);
