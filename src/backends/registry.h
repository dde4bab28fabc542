/* registry: the back ends that this build has, by name. */
#pragma once

#include "runtime/device.h"

/* NULL and zero mean the default. */
struct device_options {
    const char *name;
    const char *isa;
    size_t n_threads;
};

isotile_status device_open(const struct device_options *options, struct device **device,
                           isotile_error *err);
void device_close(struct device *device);

/* The name of back end `index`, or NULL past the last. */
const char *device_name(size_t index);
