/* util: small integer helpers and compiler attributes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Marks what the CUDA kernels share with the host. nvcc compiles only for the device. */
#if defined(__CUDACC__)
#define HOST_DEVICE __device__
#else
#define HOST_DEVICE
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ALWAYS_INLINE HOST_DEVICE static inline __attribute__((always_inline))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_arg, first_arg) __attribute__((format(printf, format_arg, first_arg)))

/* Unrolls the next loop fully, so that the arrays that it indexes can live in registers. Builds
 * for sanitizers or emulation go without: they would gain only minutes of compile time. */
#if defined(ISOTILE_NO_UNROLL)
#define UNROLL
#elif defined(__CUDACC__)
#define UNROLL _Pragma("unroll")
#elif defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

enum {
    CACHE_LINE = 64
};

HOST_DEVICE static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

HOST_DEVICE static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

HOST_DEVICE static inline int32_t min_i32(int32_t a, int32_t b) {
    return a < b ? a : b;
}

HOST_DEVICE static inline int32_t max_i32(int32_t a, int32_t b) {
    return a > b ? a : b;
}

HOST_DEVICE static inline size_t div_up(size_t value, size_t divisor) {
    return (value + divisor - 1) / divisor;
}

HOST_DEVICE static inline size_t round_up(size_t value, size_t multiple) {
    return div_up(value, multiple) * multiple;
}

/* These two return false on overflow. */
static inline bool checked_mul(size_t a, size_t b, size_t *product) {
    return !__builtin_mul_overflow(a, b, product);
}

static inline bool checked_add(size_t a, size_t b, size_t *sum) {
    return !__builtin_add_overflow(a, b, sum);
}
