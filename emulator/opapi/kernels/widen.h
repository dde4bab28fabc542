/* widen: turns 16 adjacent elements of a floating type into floats. */
#pragma once

#include "acl/acl_base.h"
#include "backends/cpu/kernels/vec.h"
#include "ops/half.h"

ALWAYS_INLINE size_t float_bytes(aclDataType type) {
    return type == ACL_FLOAT ? 4 : 2;
}

ALWAYS_INLINE void widen_lanes(aclDataType type, const char *restrict from, float *restrict to) {
    if (type == ACL_FLOAT16) {
        vec_store(to, vec_load_f16(from));
    } else if (type == ACL_FLOAT) {
        memcpy(to, from, VEC_LANES * sizeof *to);
    } else { /* the compiler vectorises this */
        for (size_t i = 0; i < VEC_LANES; i++) {
            uint16_t half;
            memcpy(&half, from + i * sizeof half, sizeof half);
            to[i] = bf16_to_f32(half);
        }
    }
}

/* n is at least 16. The last vector overlaps the one before it. */
ALWAYS_INLINE void widen_run(aclDataType type, const char *from, size_t n, float *to) {
    size_t last = n - VEC_LANES;
    for (size_t i = 0; i < last; i += VEC_LANES)
        widen_lanes(type, from + i * float_bytes(type), to + i);
    widen_lanes(type, from + last * float_bytes(type), to + last);
}
