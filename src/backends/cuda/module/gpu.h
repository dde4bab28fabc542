/* gpu: the structs of a CUDA device and its streams, which the module's files share. */
#pragma once

#include "backends/cuda/launch.h"
#include "backends/cuda/module/driver.h"
#include "runtime/allocator.h"
#include "runtime/ledger.h"

struct gpu {
    struct device base;
    struct device_calls calls;
    struct driver driver;
    CUdevice handle;
    CUcontext context; /* the primary one, which PyTorch and NCCL use too */
    CUmodule module;
    CUfunction kernels[KERNEL_COUNT];
    CUstream errands;            /* for zeroing memory and writing weights */
    struct allocator *allocator; /* for the staged values */
    char name[96], kind[32], pci_address[32];
};

struct gpu_stream {
    struct stream base;
    CUstream handle;
    struct ledger *ledger;
    struct player *player;
};

static inline struct gpu *as_gpu(struct device *device) {
    return (struct gpu *)device;
}

static inline struct gpu_stream *as_gpu_stream(struct stream *stream) {
    return (struct gpu_stream *)stream;
}

static inline const struct driver *driver_of(const struct stream *stream) {
    return &as_gpu(stream->device)->driver;
}

static inline struct gpu *gpu_enter(struct gpu *gpu) {
    return gpu->driver.cuCtxPushCurrent(gpu->context) == CUDA_SUCCESS ? gpu : NULL;
}

static inline void gpu_leave(struct gpu *const *entered) {
    if (*entered)
        (*entered)->driver.cuCtxPopCurrent(&(CUcontext){NULL});
}

/* Makes the device's context current until the scope ends. The thread may be the application's,
 * whose own context must then be back. If this fails, so does the next call, with the reason. */
#define GPU_ENTER(device)                                                                          \
    struct gpu *const entered __attribute__((cleanup(gpu_leave))) UNUSED = gpu_enter(as_gpu(device))

void gpu_add_stream_calls(struct device_calls *calls);

isotile_status nccl_open(struct device *device, struct collectives *job,
                         struct collectives **collectives, isotile_error *err);
