/* A GPU as the runtime's device: its context, its kernels, its memory and its weights. */
#include "backends/cuda/module.h"
#include "backends/cuda/module/gpu.h"
#include "backends/cuda/module/lower.h"
#include "backends/cuda/module/pack.h"

#include <stdio.h>
#include <stdlib.h>

/* Allowances for what is taken behind our back: for graphs and stacks, and for NCCL's channels. */
enum {
    DRIVER_BYTES = 256 << 20,
    NCCL_BYTES = 512 << 20
};

/* The kernels for all architectures, as nvcc has bundled them. */
extern const char cuda_fatbin[];

static void release_objects(struct gpu *gpu) {
    GPU_ENTER(&gpu->base);
    allocator_destroy(gpu->allocator);
    if (gpu->errands)
        gpu->driver.cuStreamDestroy(gpu->errands);
    if (gpu->module)
        gpu->driver.cuModuleUnload(gpu->module);
}

static void destroy(struct device *device) {
    struct gpu *gpu = as_gpu(device);
    if (gpu->context) {
        release_objects(gpu);
        gpu->driver.cuDevicePrimaryCtxRelease(gpu->handle);
    }
    device->host->calls->destroy(device->host);
    free(gpu);
}

static uint64_t available_memory(struct device *device) {
    GPU_ENTER(device);
    size_t free_bytes = 0, total_bytes;
    as_gpu(device)->driver.cuMemGetInfo(&free_bytes, &total_bytes);
    return free_bytes;
}

static void *memory_create(struct device *device, size_t n_bytes) {
    GPU_ENTER(device);
    struct gpu *gpu = as_gpu(device);
    CUdeviceptr memory;
    n_bytes = max_size(1, n_bytes);
    if (gpu->driver.cuMemAlloc(&memory, n_bytes) != CUDA_SUCCESS)
        return NULL;
    if (gpu->driver.cuMemsetD8Async(memory, 0, n_bytes, gpu->errands) == CUDA_SUCCESS &&
        gpu->driver.cuStreamSynchronize(gpu->errands) == CUDA_SUCCESS)
        return (void *)(uintptr_t)memory; // NOLINT(performance-no-int-to-ptr)
    gpu->driver.cuMemFree(memory);
    return NULL;
}

static void memory_destroy(struct device *device, void *memory, size_t n_bytes UNUSED) {
    GPU_ENTER(device);
    as_gpu(device)->driver.cuMemFree(device_address(memory));
}

static size_t weight_bytes(struct device *device UNUSED, const struct tensor *weight) {
    return div_up(weight->shape[0], PANEL) * panel_bytes(weight);
}

/* Even a synchronous copy from pageable memory may return before the bytes are there. */
static isotile_status write_through(struct gpu *gpu, void *to, const void *from, size_t n_bytes,
                                    isotile_error *err) {
    GPU_ENTER(&gpu->base);
    TRY(CUDA_CALL(&gpu->driver, err, cuMemcpyHtoDAsync, device_address(to), from, n_bytes,
                  gpu->errands));
    return CUDA_CALL(&gpu->driver, err, cuStreamSynchronize, gpu->errands);
}

static isotile_status weight_write(struct device *device, const struct tensor *weight,
                                   size_t first_row, size_t n_rows, const void *rows,
                                   isotile_error *err) {
    size_t n_panels = div_up(n_rows, PANEL), n_bytes = panel_bytes(weight);
    size_t row_bytes = dtype_row_bytes(weight->type, weight->shape[1]);
    char *panels = calloc(n_panels, n_bytes);
    if (!panels)
        return error_no_memory(err);
    for (size_t i = 0; i < n_panels; i++)
        pack_panel(weight, (const char *)rows + i * PANEL * row_bytes,
                   min_size(PANEL, n_rows - i * PANEL), panels + i * n_bytes);
    isotile_status status =
        write_through(as_gpu(device), (char *)weight->data + first_row / PANEL * n_bytes, panels,
                      n_panels * n_bytes, err);
    free(panels);
    return status;
}

static size_t workspace_bytes(struct device *device UNUSED, const struct op *op) {
    return lower(op, NULL, NULL);
}

/* Masks are nearly all that is staged. While that buffer grows, the old one is still there. */
static size_t own_bytes(struct device *device UNUSED, const struct step_limits *most) {
    return DRIVER_BYTES + lower_most_workspace(most) + most->n_logit_rows * most->n_vocab / 2;
}

static bool can_run(struct device *device UNUSED, const struct op *op) {
    return lower_is_possible(op);
}

static isotile_status identify(struct gpu *gpu, size_t index, isotile_error *err) {
    const struct driver *driver = &gpu->driver;
    int major, minor;
    TRY(CUDA_CALL(driver, err, cuDeviceGet, &gpu->handle, (int)index));
    TRY(CUDA_CALL(driver, err, cuDeviceGetName, gpu->name, sizeof gpu->name - 1, gpu->handle));
    TRY(CUDA_CALL(driver, err, cuDeviceGetAttribute, &major,
                  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu->handle));
    TRY(CUDA_CALL(driver, err, cuDeviceGetAttribute, &minor,
                  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu->handle));
    if (driver->cuDeviceGetPCIBusId(gpu->pci_address, sizeof gpu->pci_address, gpu->handle) ==
        CUDA_SUCCESS)
        gpu->base.nvml_address = gpu->pci_address;
    snprintf(gpu->kind, sizeof gpu->kind, "CUDA sm_%d%d", major, minor);
    if (major >= 8)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "cuda:%zu (%s) has compute capability %d.%d, and isotile needs 8.0 or later; "
                     "use another GPU, or --device cpu",
                     index, gpu->name, major, minor);
}

/* A kernel gets more than 48 KiB of shared memory only if it asks. */
static isotile_status load_kernels(struct gpu *gpu, isotile_error *err) {
#define X(name) "kernel_" #name,
    static const char *const names[] = {EACH_KERNEL(X)};
#undef X
    GPU_ENTER(&gpu->base);
    const struct driver *driver = &gpu->driver;
    TRY(CUDA_CALL(driver, err, cuModuleLoadData, &gpu->module, cuda_fatbin));
    for (size_t i = 0; i < KERNEL_COUNT; i++) {
        TRY(CUDA_CALL(driver, err, cuModuleGetFunction, &gpu->kernels[i], gpu->module, names[i]));
        TRY(CUDA_CALL(driver, err, cuFuncSetAttribute, gpu->kernels[i],
                      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, MOST_SHARED_BYTES));
    }
    return CUDA_CALL(driver, err, cuStreamCreate, &gpu->errands, CU_STREAM_NON_BLOCKING);
}

static isotile_status start(struct gpu *gpu, size_t index, isotile_error *err) {
    CUcontext context;
    TRY(driver_load(&gpu->driver, &(size_t){0}, err));
    TRY(identify(gpu, index, err));
    TRY(CUDA_CALL(&gpu->driver, err, cuDevicePrimaryCtxRetain, &context, gpu->handle));
    gpu->context = context;
    TRY(load_kernels(gpu, err));
    return allocator_create(&gpu->base, &gpu->allocator, err);
}

static isotile_status open_gpu(size_t index, struct device *host, struct device **out,
                               isotile_error *err) {
    struct gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) {
        host->calls->destroy(host);
        return error_no_memory(err);
    }
    gpu->base =
        (struct device){&gpu->calls, gpu->name, host->n_threads, host, gpu->kind, "nothing"};
    gpu->base.collective_bytes = NCCL_BYTES;
    for (enum dtype type = 0; type < N_WEIGHT_TYPES; type++)
        gpu->base.portable_types |= (uint32_t)(family_of(type) != FAMILY_BF16) << type;
    gpu->calls = (struct device_calls){.destroy = destroy,
                                       .available_memory = available_memory,
                                       .memory_create = memory_create,
                                       .memory_destroy = memory_destroy,
                                       .weight_bytes = weight_bytes,
                                       .weight_write = weight_write,
                                       .workspace_bytes = workspace_bytes,
                                       .own_bytes = own_bytes,
                                       .can_run = can_run,
                                       .collectives_open = nccl_open};
    gpu_add_stream_calls(&gpu->calls);
    isotile_status status = start(gpu, index, err);
    if (status == ISOTILE_OK)
        *out = &gpu->base;
    else
        destroy(&gpu->base);
    return status;
}

static isotile_status count(size_t *n_devices, isotile_error *err) {
    return driver_load(&(struct driver){0}, n_devices, err);
}

const struct cuda_module isotile_cuda_module = {MODULE_BUILD, count, open_gpu};
