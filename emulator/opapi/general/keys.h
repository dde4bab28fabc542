/* keys: unsigned integers that order as floats do. The two zeros are equal, and NaN is last. */
#pragma once

#include "ops/half.h"

ALWAYS_INLINE uint32_t key_of_float(float x) {
    uint32_t bits = f32_bits(x + 0.0f);
    return x != x ? UINT32_MAX : bits ^ ((uint32_t)((int32_t)bits >> 31) | 1u << 31);
}

ALWAYS_INLINE float key_to_float(uint32_t key) {
    return f32_from_bits(key >> 31 ? key ^ 1u << 31 : ~key);
}

/* Unlike a maximum of floats, this vectorises. */
ALWAYS_INLINE uint32_t key_of_largest(const float *x, size_t n) {
    uint32_t largest = 0;
#pragma omp simd reduction(max : largest)
    for (size_t i = 0; i < n; i++) {
        uint32_t key = key_of_float(x[i]);
        largest = key > largest ? key : largest;
    }
    return largest;
}
