/* lanes: what the array kernels need beyond vec.h. A vec_i32 here holds any elements, either as
 * their stored bits with the sign extended, or *widened* to their sum type.
 *
 *   vec_signs                  -1 in the negative lanes, and else 0
 *   vec_store_i16              the low half of each lane
 *   vec_left_totals(v, half)   in each lane that has the bit `half` set, the last lane of the
 *                              `half` lanes before its own run of so many; else 0
 *   vec_last                   the last lane, in all
 *   vec_store_chosen           the stored bits of the lanes whose bit is set, side by side. It may
 *                              overwrite 16 elements
 *   vec_stream                 a store that passes the caches by
 *   vec_end_streaming          orders streamed stores before later ones
 *   vec_nonzero_bytes          a bit for each of 16 bytes
 *   lane_from_f16              one value, with the processor's conversion
 *   lane_and_bits              masks one value without leaving the vector registers */
#pragma once

#include "backends/cpu/kernels/names.h"
#include "backends/cpu/kernels/vec.h"
#include "ops/arrays/arrays.h"

#if defined(__aarch64__)
#include "backends/cpu/kernels/lanes_neon.h"
#elif defined(VEC_HEADER) || defined(__AVX512F__)
#include "backends/cpu/kernels/lanes_avx512.h"
#else
#include "backends/cpu/kernels/lanes_avx2.h"
#endif

/* Calls `function(type, ...)` with a constant type, which makes a copy of an inline function for
 * each. */
#define TYPE_CASE(constant, function, ...)                                                         \
    case constant:                                                                                 \
        function(constant, __VA_ARGS__);                                                           \
        break;
#define FOR_KEY_TYPE(type, ...)                                                                    \
    switch (type) {                                                                                \
        TYPE_CASE(DTYPE_F32, __VA_ARGS__)                                                          \
        TYPE_CASE(DTYPE_F16, __VA_ARGS__)                                                          \
        TYPE_CASE(DTYPE_I32, __VA_ARGS__)                                                          \
    default:                                                                                       \
        TYPE_CASE(DTYPE_I16, __VA_ARGS__)                                                          \
    }
#define FOR_ANY_TYPE(type, function, ...)                                                          \
    if ((type) == DTYPE_I8)                                                                        \
        function(DTYPE_I8, __VA_ARGS__);                                                           \
    else                                                                                           \
        FOR_KEY_TYPE(type, function, __VA_ARGS__)

enum {
    VEC_STREAM_ALIGNMENT = 16 /* all that malloc gives */
};

/* wide_load, with the processor's conversion. */
ALWAYS_INLINE struct wide lane_load(enum dtype type, const void *array, size_t i) {
    if (type != DTYPE_F16)
        return wide_load(type, array, i);
    return (struct wide){lane_from_f16(((const uint16_t *)array)[i]), 0};
}

/* Without a branch. */
ALWAYS_INLINE struct wide lane_and(struct wide value, const uint32_t *mask) {
    return (struct wide){lane_and_bits(value.real, *mask), value.whole & *mask};
}

union lanes_array {
    vec_i32 vector;
    int32_t i32[VEC_LANES];
    uint32_t u32[VEC_LANES];
    float f32[VEC_LANES];
};

ALWAYS_INLINE void vec_i32_store(void *to, vec_i32 v) {
    vec_store(to, vec_from_bits(v));
}

ALWAYS_INLINE unsigned lanes_below(size_t n) {
    return n >= VEC_LANES ? 0xffff : (1u << n) - 1;
}

ALWAYS_INLINE unsigned lanes_less(vec_i32 a, vec_i32 b) {
    return vec_mask_bits(vec_i32_less(a, b));
}

/* Element `at` of an array with `n` from there on, or if those are too few for a vector, a copy of
 * them in `spare` with zeros behind. */
ALWAYS_INLINE const void *lanes_source(enum dtype type, const void *array, size_t at, size_t n,
                                       union lanes_array *spare) {
    if (__builtin_expect(n >= VEC_LANES, 1))
        return element_at(type, array, at);
    spare->vector = vec_i32_splat(0);
    return memcpy(spare, element_at(type, array, at), n * element_bytes(type));
}

/* The loads and stores that follow touch at most `n` elements, for any n. */
ALWAYS_INLINE vec_i32 lanes_load_bits(enum dtype type, const void *array, size_t at, size_t n) {
    union lanes_array spare;
    const void *from = lanes_source(type, array, at, n, &spare);
    return element_bytes(type) == 1   ? vec_load_i8(from)
           : element_bytes(type) == 2 ? vec_load_i16(from)
                                      : vec_i32_load(from);
}

ALWAYS_INLINE vec_i32 lanes_load_wide(enum dtype type, const void *array, size_t at, size_t n) {
    union lanes_array spare;
    if (type == DTYPE_F16)
        return vec_bits(vec_load_f16(lanes_source(type, array, at, n, &spare)));
    return lanes_load_bits(type, array, at, n);
}

ALWAYS_INLINE vec_i32 lanes_load_keys(enum dtype type, const void *array, size_t at, size_t n) {
    vec_i32 bits = lanes_load_bits(type, array, at, n);
    if (!element_is_float(type))
        return bits;
    return vec_xor(bits, vec_and(vec_signs(bits), vec_i32_splat(element_key_flip(type))));
}

ALWAYS_INLINE void lanes_store_wide(enum dtype type, void *array, size_t at, size_t n, vec_i32 v) {
    union lanes_array spare;
    bool is_whole = __builtin_expect(n >= VEC_LANES, 1);
    void *to = is_whole ? element_at(type, array, at) : &spare;
    if (type == DTYPE_F16)
        vec_store_f16(to, vec_from_bits(v));
    else if (type == DTYPE_I16)
        vec_store_i16(to, v);
    else
        vec_i32_store(to, v);
    if (!is_whole)
        memcpy(element_at(type, array, at), &spare, n * element_bytes(type));
}

ALWAYS_INLINE vec_i32 lanes_splat(enum dtype type, struct wide value) {
    return vec_i32_splat((int32_t)(element_is_float(type) ? f32_bits(value.real) : value.whole));
}

ALWAYS_INLINE struct wide lanes_first(enum dtype type, vec_i32 v) {
    union lanes_array lanes = {v};
    return element_is_float(type) ? (struct wide){lanes.f32[0], 0} : (struct wide){0, lanes.u32[0]};
}

#define LANES_ARITHMETIC(name, on_floats, on_integers)                                             \
    ALWAYS_INLINE vec_i32 name(enum dtype type, vec_i32 a, vec_i32 b) {                            \
        return element_is_float(type) ? vec_bits(on_floats(vec_from_bits(a), vec_from_bits(b)))    \
                                      : on_integers(a, b);                                         \
    }
LANES_ARITHMETIC(lanes_add, vec_add, vec_i32_add)
LANES_ARITHMETIC(lanes_subtract, vec_sub, vec_i32_sub)
LANES_ARITHMETIC(lanes_multiply, vec_mul, vec_i32_mul)

/* Whether all of the indices from `first` up to `end` are below `bound`, which is at most 2^31. */
static inline bool lanes_are_below(const uint32_t *indices, size_t first, size_t end,
                                   size_t bound) {
    if (first == end || bound == 0)
        return first == end;
    vec_i32 highest = vec_i32_splat(0);
    for (size_t i = first; i < end; i += VEC_LANES)
        highest = vec_u32_max(highest, lanes_load_bits(DTYPE_I32, indices, i, end - i));
    vec_i32 top_bit = vec_i32_splat(INT32_MIN);
    return !lanes_less(vec_xor(vec_i32_splat((int32_t)(bound - 1)), top_bit),
                       vec_xor(highest, top_bit));
}
