/* simt: all that the kernels ask of a GPU. They are written in what C and CUDA have in common, so
 * nvcc compiles them over ptx.cuh, and the host's compiler over the harness in tests/cuda.
 *
 * What is marked "warp" must be called by all 32 lanes together. */
#pragma once

#include "backends/cuda/launch.h"

#if defined(__CUDACC__)
#define INTRINSIC __device__ static __forceinline__
#define DEVICE __device__ static __forceinline__
/* The bounds are the block's threads, and the blocks that should fit one multiprocessor. */
#define KERNEL(name, ...)                                                                          \
    DEVICE void run_##name(const struct arguments *args);                                          \
    extern "C" __global__ void __launch_bounds__(__VA_ARGS__)                                      \
        kernel_##name(const __grid_constant__ struct arguments args) {                             \
        run_##name(&args);                                                                         \
    }                                                                                              \
    DEVICE void run_##name(const struct arguments *args)
#define UNROLL_BY(n) PRAGMA(unroll n)
#define PRAGMA(text) _Pragma(#text)
#else
#define INTRINSIC
#define DEVICE static inline
#define KERNEL(name, ...)                                                                          \
    const unsigned kernel_##name##_bounds[] = {__VA_ARGS__};                                       \
    void kernel_##name(const struct arguments *args)
#define UNROLL_BY(n)
#define X(name)                                                                                    \
    extern const unsigned kernel_##name##_bounds[];                                                \
    void kernel_##name(const struct arguments *args);
EACH_KERNEL(X)
#undef X
#endif

INTRINSIC unsigned thread_index(void);
INTRINSIC unsigned thread_count(void);
INTRINSIC unsigned block_x(void);
INTRINSIC unsigned block_y(void);
INTRINSIC unsigned grid_x(void);
INTRINSIC void *shared_memory(void); /* aligned to 16, with arbitrary content */

INTRINSIC void sync_block(void);
INTRINSIC void sync_warp(void);                           /* warp */
INTRINSIC uint32_t shuffle(uint32_t word, unsigned from); /* warp: the word of lane `from` */

/* On integers only, where the order changes no sum. They return what was there. */
INTRINSIC uint32_t atomic_add(uint32_t *total, uint32_t n);
INTRINSIC void atomic_add_u64(uint64_t *total, uint64_t n);

INTRINSIC unsigned leading_zeros(uint32_t word);
INTRINSIC void prefetch(const void *global);
/* Byte i is the byte of high:low that the lower three bits of the selector's nibble i name. */
INTRINSIC uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector);
INTRINSIC uint32_t multiply_bf16x2(uint32_t a, uint32_t b);

/* warp: sums += A B, with the fragments of layout.h. The integer A is unsigned, and B signed. */
INTRINSIC void mma_m16n8k32(uint32_t sums[4], const uint32_t a[4], const uint32_t b[2]);
INTRINSIC void mma_m16n8k16(uint32_t sums[4], const uint32_t a[2], uint32_t b);
INTRINSIC void mma_bf16(float sums[4], const uint32_t a[4], const uint32_t b[2]);

/* Asynchronous copies of 16 aligned bytes. A thread waits for its own, but for the last `n_open`
 * groups that it has committed, at most 2. */
INTRINSIC void copy_async(void *shared, const void *global);
INTRINSIC void copy_commit(void);
INTRINSIC void copy_wait(unsigned n_open);

/* From sm_90 on, TMA copies stretches, whose addresses and sizes are multiples of 16. A phase of a
 * barrier ends when so many threads have arrived, and the bytes that they announced. */
INTRINSIC bool has_tma(void);
INTRINSIC void barrier_init(uint64_t *barrier, unsigned n_arrivals); /* then sync_block */
INTRINSIC void barrier_arrive(uint64_t *barrier, unsigned n_bytes);
INTRINSIC void barrier_wait(uint64_t *barrier, unsigned phase);
INTRINSIC void fence_before_bulk(void); /* by all who have read its target; then sync_block */
INTRINSIC void copy_bulk(void *shared, const void *global, unsigned n_bytes, uint64_t *barrier);

#if defined(__CUDACC__)
#include "backends/cuda/kernels/ptx.cuh"
#endif

DEVICE unsigned lane_index(void) {
    return thread_index() % WARP;
}

DEVICE unsigned warp_index(void) {
    return thread_index() / WARP;
}

/* Where a kernel has a thread, or a warp, for each item of the row block_x(). */
DEVICE size_t thread_item(void) {
    return (size_t)block_y() * ELEMENT_THREADS + thread_index();
}

DEVICE size_t warp_item(void) {
    return thread_item() / WARP;
}

DEVICE uint32_t shuffle_xor(uint32_t word, unsigned mask) {
    return shuffle(word, lane_index() ^ mask);
}

DEVICE float shuffle_float(float value, unsigned from) {
    return f32_from_bits(shuffle(f32_bits(value), from));
}

/* warp: over aligned runs of `width` lanes. */
DEVICE uint32_t lanes_max(uint32_t word, unsigned width) {
    for (unsigned mask = width / 2; mask > 0; mask /= 2) {
        uint32_t other = shuffle_xor(word, mask);
        word = other > word ? other : word;
    }
    return word;
}

DEVICE uint32_t lanes_sum(uint32_t word, unsigned width) {
    for (unsigned mask = width / 2; mask > 0; mask /= 2)
        word += shuffle_xor(word, mask);
    return word;
}

/* warp: fmath_fold of the partial sums in the first 16 lanes. All lanes get it. */
DEVICE float lanes_fold(float partial) {
    for (unsigned half = SUM_LANES / 2; half > 0; half /= 2)
        partial += shuffle_float(partial, lane_index() ^ half);
    return shuffle_float(partial, 0);
}

DEVICE uint32_t magnitude_bits(float value) {
    return f32_bits(value) & F32_ABS_MASK;
}

DEVICE int32_t *tensor_ints(const struct tensor *tensor, size_t row) {
    return (int32_t *)tensor->data + row * tensor->stride[0];
}

/* A row of a U8 tensor. */
DEVICE void *tensor_bytes(const struct tensor *tensor, size_t row) {
    return (char *)tensor->data + row * tensor->stride[0];
}
