/* module: what libisotile-cuda.so exports. Its sources, in module/ and kernels/, are the only ones
 * that see CUDA. */
#pragma once

#include "backends/module.h"
#include "runtime/device.h"

struct cuda_module {
    const char *build;
    /* It is an error if there is none. */
    isotile_status (*count)(size_t *n_devices, isotile_error *err);
    /* The device takes over `host`, also if it fails. */
    isotile_status (*open)(size_t index, struct device *host, struct device **device,
                           isotile_error *err);
};

extern const struct cuda_module isotile_cuda_module MODULE_EXPORT;
