/* registry: the back ends that this build has, by name. */
#pragma once

#include "runtime/device.h"

/* NULL and zero mean the default. */
struct device_options {
    const char *name;
    const char *isa;
    size_t n_threads;
    size_t index; /* of a numbered device whose name gives none */
};

isotile_status device_open(const struct device_options *options, struct device **device,
                           isotile_error *err);
void device_close(struct device *device);

struct backend {
    const char *name;
    bool is_numbered; /* its devices are NAME:N */
    size_t (*count)(void);
    isotile_status (*open)(size_t index, const struct device_options *options,
                           struct device **device, isotile_error *err);
};

extern const struct backend backends[];
extern const size_t n_backends;
