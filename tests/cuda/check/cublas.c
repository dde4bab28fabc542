#include "cuda/check/cublas.h"

#if __has_include(<cublas_v2.h>)
#include "base/clock.h"
#include "ops/half.h"
#include "support/require.h"

#include <cublas_v2.h>
#include <cuda.h>
#include <dlfcn.h>

#define TEXT_OF(name) #name
#define NAME_OF(name) TEXT_OF(name)
#define CALL(library, name, ...)                                                                   \
    require(((__typeof__(name) *)find(library, TEXT_OF(name)))(__VA_ARGS__) == 0)

static void *find(void *library, const char *name) {
    void *function = dlsym(library, name);
    require(function);
    return function;
}

/* Zeros would let the chip draw less power, and so run faster. */
static void *random_operand(void *driver, size_t n) {
    uint64_t seed = n;
    uint16_t *values = malloc(n * sizeof *values);
    CUdeviceptr memory;
    require(values);
    for (size_t i = 0; i < n; i++)
        values[i] = bf16_from_f32(random_float(&seed));
    CALL(driver, cuMemAlloc, &memory, n * sizeof *values);
    CALL(driver, cuMemcpyHtoD, memory, values, n * sizeof *values);
    free(values);
    return (void *)(uintptr_t)memory; // NOLINT(performance-no-int-to-ptr)
}

static void wait_for_all(void *driver) {
    CALL(driver, cuStreamSynchronize, NULL);
}

double cublas_seconds(int gpu_index, size_t n_rows, size_t n_outputs, size_t n_inputs,
                      size_t n_repeats, const char **reason) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *library = dlopen("libcublas.so." NAME_OF(CUBLAS_VER_MAJOR), RTLD_NOW);
    if (!driver || !library) {
        *reason = dlerror();
        return 0;
    }
    CUdevice device;
    CUcontext context;
    cublasHandle_t handle;
    CALL(driver, cuDeviceGet, &device, gpu_index);
    CALL(driver, cuDevicePrimaryCtxRetain, &context, device);
    CALL(driver, cuCtxPushCurrent, context);
    CALL(library, cublasCreate, &handle);
    void *w = random_operand(driver, n_outputs * n_inputs),
         *x = random_operand(driver, n_rows * n_inputs);
    void *y = random_operand(driver, n_rows * n_outputs);
    int m = (int)n_outputs, n = (int)n_rows, k = (int)n_inputs;
    double start = 0;
    for (size_t i = 0; i < 2 * n_repeats; i++) { /* the first half warms up */
        if (i == n_repeats) {
            wait_for_all(driver);
            start = clock_seconds();
        }
        CALL(library, cublasGemmEx, handle, CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &(float){1}, w,
             CUDA_R_16BF, k, x, CUDA_R_16BF, k, &(float){0}, y, CUDA_R_16BF, m, CUBLAS_COMPUTE_32F,
             CUBLAS_GEMM_DEFAULT);
    }
    wait_for_all(driver);
    double seconds = (clock_seconds() - start) / (double)n_repeats;
    CALL(driver, cuMemFree, (uintptr_t)w);
    CALL(driver, cuMemFree, (uintptr_t)x);
    CALL(driver, cuMemFree, (uintptr_t)y);
    CALL(library, cublasDestroy, handle);
    CALL(driver, cuCtxPopCurrent, &context);
    CALL(driver, cuDevicePrimaryCtxRelease, device);
    return seconds;
}

#else

double cublas_seconds(int gpu_index UNUSED, size_t n_rows UNUSED, size_t n_outputs UNUSED,
                      size_t n_inputs UNUSED, size_t n_repeats UNUSED, const char **reason) {
    *reason = "the toolkit has no cublas_v2.h";
    return 0;
}

#endif
