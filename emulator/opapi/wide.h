/* wide: plain loops that the compiler vectorises, built for the baseline and again for AVX2.
 * Both builds give the same bits. */
#pragma once

#include "base/util.h"

#if defined(__x86_64__)
#define WIDE_TARGET __attribute__((target("avx2,fma,f16c")))
#define WIDE_IS_USABLE (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
#define WIDE_TARGET
#define WIDE_IS_USABLE false
#endif

/* Opens the definition of `static void name parameters`; `arguments` repeats their names. */
#define WIDE_FUNCTION(name, parameters, arguments)                                                 \
    ALWAYS_INLINE void name##_body parameters;                                                     \
    WIDE_TARGET static void name##_wide parameters {                                               \
        name##_body arguments;                                                                     \
    }                                                                                              \
    static void name parameters {                                                                  \
        if (WIDE_IS_USABLE)                                                                        \
            name##_wide arguments;                                                                 \
        else                                                                                       \
            name##_body arguments;                                                                 \
    }                                                                                              \
    ALWAYS_INLINE void name##_body parameters

/* A loop whose steps are independent: an array that it writes may be exactly one that it reads. */
#define EACH_ELEMENT(i, n) _Pragma("omp simd") for (size_t i = 0; (i) < (n); (i)++)
