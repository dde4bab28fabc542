/* harness: a stand-in for libcuda.so.1, which runs the kernels' own source on the host.
 *
 * It is strict where a GPU is silent. Work runs only once somebody waits for it, asynchronous
 * copies land only when they are waited for, and the host cannot touch device memory. Whatever
 * breaks a rule of CUDA ends the process with a line that names the rule.
 *
 *   HARNESS_GPUS      how many there are: 1
 *   HARNESS_SM        their compute capability: 90, or 80 for the kernels without TMA
 *   HARNESS_MEMORY    the megabytes of each: 2048
 *   HARNESS_DRIVER    the version that the driver reports: that of cuda.h
 *   HARNESS_FAULT     the number of the kernel that fails, as if by a wrong address
 *   HARNESS_COUNTS    a file that gets the numbers of some calls at the exit */
#pragma once

#include "backends/cuda/launch.h"

#include <cuda.h>

_Noreturn void harness_fail(const char *format, ...) PRINTF_LIKE(1, 2);
#define RULE(condition, ...) ((condition) ? (void)0 : harness_fail(__VA_ARGS__))

long harness_setting(const char *name, long usual);

enum counter {
    COUNT_LAUNCHES,
    COUNT_GRAPHS,
    COUNT_REPLAYS,
    COUNT_UPLOADS,
    COUNT_DOWNLOADED_BYTES,
    COUNT_ALLOCATIONS,
    N_COUNTERS
};
void harness_count(enum counter counter, size_t n);

/* Every call that needs a context begins with this. It holds the one lock until the scope ends. */
int harness_enter(const char *function);
void harness_leave(const int *entered);
#define ENTER                                                                                      \
    const int entered __attribute__((cleanup(harness_leave))) UNUSED = harness_enter(__func__)

/* What a kernel's fault has left. All later calls give it. */
extern CUresult harness_fault;

/* ---- Memory ---- */

bool is_device_memory(const void *first, size_t n_bytes);
void expose_device_memory(bool is_exposed);
void require_all_memory_freed(void);

static inline void *pointer_to(CUdeviceptr address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* ---- Streams ---- */

/* Queues a function with a copy of its argument. One that returns false is called again. */
typedef bool work_fn(void *argument);
CUresult stream_push(CUstream stream, work_fn *run, const void *argument, size_t n_bytes);

/* ---- Kernels ---- */

struct grid {
    void (*kernel)(const struct arguments *args);
    const char *name;
    unsigned x, y, n_threads, shared_bytes;
    struct arguments arguments;
};

void run_grid(const struct grid *grid);

/* For the intrinsics. A warp's operation runs once, when all lanes have brought their operands. */
struct lane_operands {
    uint32_t sums[4], a[4], b[2];
};
typedef void warp_fn(struct lane_operands lanes[WARP]);
struct lane_operands *own_operands(void);
void join_warp(warp_fn *operation);
void poll_again(void);
void note_progress(void);
bool is_shared_memory(const void *first, size_t n_bytes);
const char *running_kernel(void);
void finish_copies(void); /* at the end of a block */
