#include "backends/registry.h"

#include "backends/cpu/cpu.h"

#include <string.h>

static const struct {
    const char *name;
    isotile_status (*open)(const char *isa, size_t n_threads, struct device **device,
                           isotile_error *err);
} backends[] = {
    {"cpu", cpu_open},
};

const char *device_name(size_t index) {
    return index < COUNT_OF(backends) ? backends[index].name : NULL;
}

isotile_status device_open(const struct device_options *options, struct device **device,
                           isotile_error *err) {
    *device = NULL;
    for (size_t i = 0; i < COUNT_OF(backends); i++)
        if (!options->name || strcmp(options->name, backends[i].name) == 0)
            return backends[i].open(options->isa, options->n_threads, device, err);
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "this build has no device \"%s\"; `isotile info` lists those that it has",
                     options->name);
}

void device_close(struct device *device) {
    if (device)
        device->calls->destroy(device);
}
