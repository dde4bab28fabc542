/* isotile's stand-in for the 950's threads. See model/core.h. */
#pragma once

#include "../c_api/asc_simd.h"

#define __simt_vf__
#define __simt_callee__
#define __launch_bounds__(n_threads)
#define threadIdx (isotile::model::this_thread)

namespace cce {
using dim3 = isotile::model::Threads;
}

/* As in a pipe program, the atomics of more than a warp only accumulate, and order nothing. */
#define ISOTILE_ATOMIC(name, function)                                                             \
    template <class T> T name(T *pointer, T value) {                                               \
        using namespace isotile::model;                                                            \
        T *place = in(ISOTILE_MEMORY_GM, pointer)                                                  \
                       .template reach<T>(all_threads.x <= 32 ? ISOTILE_ACCESS_ATOMIC              \
                                                              : ISOTILE_ACCESS_ACCUMULATE,         \
                                          1, sizeof(T));                                           \
        T old = *place;                                                                            \
        *place = isotile::model::function(old, value);                                             \
        return old;                                                                                \
    }
ISOTILE_ATOMIC(asc_atomic_add, add)
ISOTILE_ATOMIC(asc_atomic_max, max)
ISOTILE_ATOMIC(asc_atomic_min, min)
#undef ISOTILE_ATOMIC

/* These have the names of the C library's, and isotile's bits. So they stand in the namespace in
 * which an emitted kernel has its threads. */
namespace threads {

#define ISOTILE_FUNCTION(name)                                                                     \
    inline float name##f(float x) {                                                                \
        return isotile_float_function(#name, x, 0);                                                \
    }
ISOTILE_FUNCTION(exp)
ISOTILE_FUNCTION(exp2)
ISOTILE_FUNCTION(exp10)
ISOTILE_FUNCTION(log)
ISOTILE_FUNCTION(log2)
ISOTILE_FUNCTION(log10)
ISOTILE_FUNCTION(log1p)
ISOTILE_FUNCTION(rsqrt)
ISOTILE_FUNCTION(sin)
ISOTILE_FUNCTION(cos)
ISOTILE_FUNCTION(tan)
ISOTILE_FUNCTION(tanh)
ISOTILE_FUNCTION(atan)
ISOTILE_FUNCTION(erf)
ISOTILE_FUNCTION(round)
ISOTILE_FUNCTION(trunc)
#undef ISOTILE_FUNCTION

inline float atan2f(float y, float x) {
    return isotile_float_function("atan2", y, x);
}

inline float sqrtf(float x) {
    return __builtin_sqrtf(x);
}

} // namespace threads
