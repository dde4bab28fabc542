/* The driver's devices and contexts, its errors, and the harness's own settings. */
#include "cuda/harness/harness.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct CUctx_st {
    size_t n_users;
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct CUctx_st primary; /* all devices share it, and their memory */
static _Thread_local size_t n_pushed;
static _Atomic bool is_initialised;
static size_t counts[N_COUNTERS];

CUresult harness_fault;

void harness_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("CUDA harness: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

long harness_setting(const char *name, long usual) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : usual;
}

void harness_count(enum counter counter, size_t n) {
    counts[counter] += n;
}

__attribute__((destructor)) static void write_counts(void) {
    static const char *const names[N_COUNTERS] = {"launches", "graphs",           "replays",
                                                  "uploads",  "downloaded_bytes", "allocations"};
    const char *path = getenv("HARNESS_COUNTS");
    FILE *file = path ? fopen(path, "w") : NULL;
    for (size_t i = 0; file && i < N_COUNTERS; i++)
        fprintf(file, "%s %zu\n", names[i], counts[i]);
    if (file)
        fclose(file);
}

int harness_enter(const char *function) {
    RULE(n_pushed > 0, "%s is called without a current context", function);
    return pthread_mutex_lock(&lock);
}

void harness_leave(const int *entered UNUSED) {
    pthread_mutex_unlock(&lock);
}

#define EACH_ERROR(X)                                                                              \
    X(CUDA_ERROR_OUT_OF_MEMORY, "out of memory")                                                   \
    X(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected")                                  \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered")

CUresult cuGetErrorName(CUresult error, const char **pStr) {
#define X(code, text) error == (code) ? #code:
    *pStr = EACH_ERROR(X) NULL;
#undef X
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
#define X(code, text) error == (code) ? (text):
    *pStr = EACH_ERROR(X) NULL;
#undef X
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    *driverVersion = (int)harness_setting("HARNESS_DRIVER", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned Flags) {
    RULE(Flags == 0, "cuInit takes no flags");
    is_initialised = harness_setting("HARNESS_GPUS", 1) > 0;
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    RULE(is_initialised, "the driver is used before cuInit");
    *count = (int)harness_setting("HARNESS_GPUS", 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    int count;
    cuDeviceGetCount(&count);
    *device = ordinal;
    return ordinal >= 0 && ordinal < count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev UNUSED) {
    snprintf(name, (size_t)len, "host harness");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev) {
    snprintf(pciBusId, (size_t)len, "0000:%02X:00.0", 0x3B + dev);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev UNUSED) {
    int capability = (int)harness_setting("HARNESS_SM", 90);
    bool is_major = attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    RULE(is_major || attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
         "attribute %d is not known here", attrib);
    *pi = is_major ? capability / 10 : capability % 10;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev UNUSED) {
    pthread_mutex_lock(&lock);
    (*pctx = &primary)->n_users++;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev UNUSED) {
    RULE(n_pushed == 0, "a context is still current when it is released");
    pthread_mutex_lock(&lock);
    if (--primary.n_users == 0)
        require_all_memory_freed();
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    RULE(ctx == &primary, "that is no context");
    n_pushed++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    RULE(n_pushed-- > 0, "no context is there to pop");
    *pctx = &primary;
    return CUDA_SUCCESS;
}
