#include "backends/registry.h"

#include "backends/ascend/ascend.h"
#include "backends/cpu/cpu.h"
#include "backends/cuda/loader.h"
#include "base/digits.h"

#include <string.h>

static size_t cpu_count(void) {
    return 1;
}

static isotile_status open_cpu(size_t index UNUSED, const struct device_options *options,
                               struct device **device, isotile_error *err) {
    return cpu_open(options->isa, options->n_threads, device, err);
}

const struct backend backends[] = {
    {"cpu", false, cpu_count, open_cpu},
    {"cuda", true, cuda_count, cuda_open},
    {"ascend", true, ascend_count, ascend_open},
};
const size_t n_backends = COUNT_OF(backends);

isotile_status device_open(const struct device_options *options, struct device **device,
                           isotile_error *err) {
    *device = NULL;
    const char *name = options->name ? options->name : backends->name;
    size_t n_bytes = strcspn(name, ":");
    const char *number = name[n_bytes] ? name + n_bytes + 1 : NULL;
    for (const struct backend *backend = backends; backend < backends + n_backends; backend++) {
        if (n_bytes != strlen(backend->name) || memcmp(name, backend->name, n_bytes) != 0)
            continue;
        uint64_t index = options->index;
        if (number && !(backend->is_numbered && digits_parse(number, 999999999, &index)))
            break;
        return backend->open(index, options, device, err);
    }
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "this build has no device \"%s\"; there are cpu, cuda[:N] and ascend[:N], and "
                     "`isotile info` lists those of this machine",
                     name);
}

void device_close(struct device *device) {
    if (device)
        device->calls->destroy(device);
}
