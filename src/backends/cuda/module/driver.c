#include "backends/cuda/module/driver.h"

#include <dlfcn.h>

#define LIBRARY "libcuda.so.1"
#define TEXT_OF(name) #name

static const char *way_out(CUresult result) {
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return "; free some of the GPU's memory, or lower --kv-memory or --context";
    case CUDA_ERROR_NO_DEVICE:
        return "; see that `nvidia-smi` lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide "
               "it";
    case CUDA_ERROR_STUB_LIBRARY:
        return "; take the toolkit's folder of stubs off LD_LIBRARY_PATH";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return "; restart the machine after an update of the driver";
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        return "; update the driver, or build with this GPU in ISOTILE_CUDA_ARCHITECTURES";
    default:
        return "";
    }
}

isotile_status driver_check(const struct driver *driver, CUresult result, const char *function,
                            isotile_error *err) {
    if (result == CUDA_SUCCESS)
        return ISOTILE_OK;
    const char *name = NULL, *text = NULL;
    driver->cuGetErrorName(result, &name);
    driver->cuGetErrorString(result, &text);
    return error_set(err,
                     result == CUDA_ERROR_OUT_OF_MEMORY ? ISOTILE_ERR_MEMORY : ISOTILE_ERR_DEVICE,
                     "CUDA's %s failed: %s (%s %d)%s", function, text ? text : "no reason is known",
                     name ? name : "error", (int)result, way_out(result));
}

/* Machine code runs on any driver of its toolkit's major version, or of a later one. */
static isotile_status check_version(void *library, isotile_error *err) {
    __typeof__(cuDriverGetVersion) *get_version = dlsym(library, "cuDriverGetVersion");
    int version = 0;
    CUresult result = get_version ? get_version(&version) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS)
        return error_set(err, ISOTILE_ERR_DEVICE, LIBRARY " is no working driver (error %d)%s",
                         (int)result, way_out(result));
    if (version / 1000 >= CUDA_VERSION / 1000)
        return ISOTILE_OK;
    return error_set(
        err, ISOTILE_ERR_UNSUPPORTED,
        "NVIDIA's driver is too old: it supports CUDA %d.%d, and isotile was built with "
        "%d.%d; update the driver, or build with an older toolkit",
        version / 1000, version % 1000 / 10, CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
}

static isotile_status find(void *library, const char *name, void **function, isotile_error *err) {
    if ((*function = dlsym(library, name)))
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "NVIDIA's driver is too old: it lacks %s; update the driver, or build with an "
                     "older toolkit",
                     name);
}

isotile_status driver_load(struct driver *driver, size_t *n_devices, isotile_error *err) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "NVIDIA's driver was not found (%s); install it, or give the container "
                         "access to the GPU",
                         dlerror());
    TRY(check_version(library, err));
#define X(name) TRY(find(library, TEXT_OF(name), (void **)&driver->name, err));
    DRIVER_FUNCTIONS(X)
#undef X
    int count;
    TRY(CUDA_CALL(driver, err, cuInit, 0));
    TRY(CUDA_CALL(driver, err, cuDeviceGetCount, &count));
    *n_devices = (size_t)count;
    return driver_check(driver, count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE, "cuDeviceGetCount",
                        err);
}
