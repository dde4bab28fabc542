/* driver: NVIDIA's driver API, found at run time. isotile needs no other library of the toolkit. */
#pragma once

#include "base/error.h"

#include <cuda.h>

/* cuda.h turns some of these names into those of their current versions. */
/* clang-format off */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit) X(cuGetErrorName) X(cuGetErrorString)                                                \
    X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute)                  \
    X(cuDeviceGetPCIBusId)                                                                         \
    X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncSetAttribute)             \
    X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost)                  \
    X(cuMemsetD8Async) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync)              \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamQuery) X(cuStreamSynchronize)                   \
    X(cuStreamWaitEvent) X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery)       \
    X(cuEventSynchronize) X(cuEventElapsedTime) X(cuLaunchKernel)                                  \
    X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphAddKernelNode) X(cuGraphInstantiateWithFlags)      \
    X(cuGraphLaunch) X(cuGraphExecDestroy)
/* clang-format on */

struct driver {
#define X(name) __typeof__(name) *(name);
    DRIVER_FUNCTIONS(X)
#undef X
};

/* Loads and starts the driver, which then stays. It is an error if there is no GPU. */
isotile_status driver_load(struct driver *driver, size_t *n_devices, isotile_error *err);

isotile_status driver_check(const struct driver *driver, CUresult result, const char *function,
                            isotile_error *err);

#define CUDA_CALL(driver, err, function, ...)                                                      \
    driver_check((driver), (driver)->function(__VA_ARGS__), #function, (err))

static inline CUdeviceptr device_address(const void *pointer) {
    return (uintptr_t)pointer;
}
