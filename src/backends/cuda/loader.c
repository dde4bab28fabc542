#include "backends/cuda/loader.h"

#include "backends/cpu/cpu.h"
#include "backends/cuda/module.h"

static isotile_status load(const struct cuda_module **module, size_t *n_devices,
                           isotile_error *err) {
    isotile_status status = module_load("cuda", (const void **)module, err);
    if (status == ISOTILE_ERR_NOT_FOUND)
        return error_set(
            err, ISOTILE_ERR_UNSUPPORTED,
            "this isotile was built without CUDA (there is no libisotile-cuda.so); put "
            "nvcc 12 or later on the PATH, then build and install isotile again");
    return status == ISOTILE_OK ? (*module)->count(n_devices, err) : status;
}

size_t cuda_count(void) {
    const struct cuda_module *module;
    size_t n_devices;
    return load(&module, &n_devices, NULL) == ISOTILE_OK ? n_devices : 0;
}

isotile_status cuda_check(isotile_error *err) {
    const struct cuda_module *module;
    return load(&module, &(size_t){0}, err);
}

isotile_status cuda_open(size_t index, const struct device_options *options, struct device **device,
                         isotile_error *err) {
    const struct cuda_module *module;
    struct device *host;
    size_t n_devices;
    TRY(load(&module, &n_devices, err));
    if (index >= n_devices)
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "there is no device cuda:%zu, but only %zu of them; CUDA_VISIBLE_DEVICES "
                         "decides which count",
                         index, n_devices);
    TRY(cpu_open(options->isa, options->n_threads, &host, err));
    return module->open(index, host, device, err);
}
