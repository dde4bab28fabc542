/* The vector operations on 64-bit Arm. A vector is four registers. Integer dots use `sdot` where
 * the build has it. */
#pragma once

#include <arm_neon.h>

#if defined(__ARM_FEATURE_DOTPROD)
#define VEC_ISA "neon_dotprod"
#else
#define VEC_ISA "neon"
#endif

/* Six vectors leave 8 of the 32 registers, which is too few to unpack BF16 and FP8 weights. A
 * quantised tile keeps its dots in registers, and some of its sums, used once a block, in memory.
 */
enum {
    VEC_ACCUMULATORS = 6,
    VEC_QUANT_ROWS = 4,
    VEC_QUANT_PANELS = 1,
    VEC_PLAIN_ROWS = 5,
    VEC_PLAIN_PANELS = 1
};

typedef struct {
    float32x4_t q0, q1, q2, q3;
} vec_f32;

typedef struct {
    int32x4_t q0, q1, q2, q3;
} vec_i32;

typedef vec_i32 vec_mask;

/* A vector from a function of each quarter of one, two or three others. */
#define VEC_MAP(type, f, v) ((type){f((v).q0), f((v).q1), f((v).q2), f((v).q3)})
#define VEC_MAP_2(type, f, a, b)                                                                   \
    ((type){f((a).q0, (b).q0), f((a).q1, (b).q1), f((a).q2, (b).q2), f((a).q3, (b).q3)})
#define VEC_MAP_3(type, f, a, b, c)                                                                \
    ((type){f((a).q0, (b).q0, (c).q0), f((a).q1, (b).q1, (c).q1), f((a).q2, (b).q2, (c).q2),       \
            f((a).q3, (b).q3, (c).q3)})

#define VEC_UNARY(result, name, type, f)                                                           \
    ALWAYS_INLINE result name(type v) {                                                            \
        return VEC_MAP(result, f, v);                                                              \
    }

#define VEC_BINARY(result, name, type, f)                                                          \
    ALWAYS_INLINE result name(type a, type b) {                                                    \
        return VEC_MAP_2(result, f, a, b);                                                         \
    }

/* `fmin` and `fmax` would order the zeros, and give a NaN from either side. */
#define QUARTER_MIN(a, b) vbslq_f32(vcltq_f32(a, b), a, b)
#define QUARTER_MAX(a, b) vbslq_f32(vcgtq_f32(a, b), a, b)
/* Signed intrinsics are C's operators to the compiler, and so may not overflow. */
#define QUARTER_ADD(a, b) (int32x4_t)((uint32x4_t)(a) + (uint32x4_t)(b))
#define QUARTER_MULTIPLY(a, b) (int32x4_t)((uint32x4_t)(a) * (uint32x4_t)(b))

VEC_BINARY(vec_f32, vec_add, vec_f32, vaddq_f32)
VEC_BINARY(vec_f32, vec_sub, vec_f32, vsubq_f32)
VEC_BINARY(vec_f32, vec_mul, vec_f32, vmulq_f32)
VEC_BINARY(vec_f32, vec_div, vec_f32, vdivq_f32)
VEC_BINARY(vec_f32, vec_min, vec_f32, QUARTER_MIN)
VEC_BINARY(vec_f32, vec_max, vec_f32, QUARTER_MAX)
VEC_BINARY(vec_i32, vec_i32_add, vec_i32, QUARTER_ADD)
VEC_BINARY(vec_i32, vec_i32_mul, vec_i32, QUARTER_MULTIPLY)
VEC_BINARY(vec_i32, vec_i32_max, vec_i32, vmaxq_s32)
VEC_BINARY(vec_i32, vec_and, vec_i32, vandq_s32)
VEC_BINARY(vec_i32, vec_or, vec_i32, vorrq_s32)
VEC_BINARY(vec_i32, vec_xor, vec_i32, veorq_s32)
VEC_BINARY(vec_mask, vec_less, vec_f32, (int32x4_t)vcltq_f32)
VEC_BINARY(vec_mask, vec_i32_less, vec_i32, (int32x4_t)vcltq_s32)
VEC_UNARY(vec_i32, vec_bits, vec_f32, (int32x4_t))
VEC_UNARY(vec_f32, vec_from_bits, vec_i32, (float32x4_t))
VEC_UNARY(vec_f32, vec_from_i32, vec_i32, vcvtq_f32_s32)
VEC_UNARY(vec_i32, vec_round, vec_f32, vcvtnq_s32_f32)

ALWAYS_INLINE vec_f32 vec_fma(vec_f32 a, vec_f32 b, vec_f32 c) {
    return VEC_MAP_3(vec_f32, vfmaq_f32, c, a, b);
}

ALWAYS_INLINE vec_i32 vec_shift_left(vec_i32 v, unsigned n) {
#define QUARTER_LEFT(q) (int32x4_t)((uint32x4_t)(q) << n)
    return VEC_MAP(vec_i32, QUARTER_LEFT, v);
}

ALWAYS_INLINE vec_i32 vec_shift_right(vec_i32 v, unsigned n) {
#define QUARTER_RIGHT(q) (int32x4_t)((uint32x4_t)(q) >> n)
    return VEC_MAP(vec_i32, QUARTER_RIGHT, v);
}

ALWAYS_INLINE vec_f32 vec_splat(float x) {
    float32x4_t q = vdupq_n_f32(x);
    return (vec_f32){q, q, q, q};
}

ALWAYS_INLINE vec_i32 vec_i32_splat(int32_t x) {
    int32x4_t q = vdupq_n_s32(x);
    return (vec_i32){q, q, q, q};
}

ALWAYS_INLINE vec_i32 vec_lane_numbers(void) {
    return (vec_i32){{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}, {12, 13, 14, 15}};
}

ALWAYS_INLINE vec_f32 vec_select(vec_mask mask, vec_f32 if_set, vec_f32 if_clear) {
#define QUARTER_SELECT(q, a, b) vbslq_f32((uint32x4_t)(q), a, b)
    return VEC_MAP_3(vec_f32, QUARTER_SELECT, mask, if_set, if_clear);
}

/* The low halves of eight lanes, and the low bytes of all. */
ALWAYS_INLINE int8x16_t neon_low_halves(int32x4_t first, int32x4_t second) {
    return (int8x16_t)vuzp1q_s16((int16x8_t)first, (int16x8_t)second);
}

ALWAYS_INLINE int8x16_t neon_low_bytes(vec_i32 v) {
    return vuzp1q_s8(neon_low_halves(v.q0, v.q1), neon_low_halves(v.q2, v.q3));
}

/* A bit for each byte, which is 0 or all ones. */
ALWAYS_INLINE unsigned neon_byte_bits(uint8x16_t mask) {
    uint8x16_t bits = vandq_u8(mask, (uint8x16_t)vdupq_n_u64(0x8040201008040201));
    return vaddvq_u16((uint16x8_t)vzip1q_u8(bits, vextq_u8(bits, bits, 8)));
}

ALWAYS_INLINE unsigned vec_mask_bits(vec_mask mask) {
    return neon_byte_bits((uint8x16_t)neon_low_bytes(mask));
}

/* All memory is moved as bytes, which may belong to any type and lie at any address. */
typedef int8x16_t neon_bytes __attribute__((aligned(1), may_alias));

ALWAYS_INLINE int8x16_t neon_load(const void *from, size_t i) {
    return ((const neon_bytes *)from)[i];
}

ALWAYS_INLINE void neon_store(void *to, size_t i, int8x16_t bytes) {
    ((neon_bytes *)to)[i] = bytes;
}

ALWAYS_INLINE vec_i32 vec_i32_load(const void *from) {
    return (vec_i32){(int32x4_t)neon_load(from, 0), (int32x4_t)neon_load(from, 1),
                     (int32x4_t)neon_load(from, 2), (int32x4_t)neon_load(from, 3)};
}

ALWAYS_INLINE vec_f32 vec_load(const float *from) {
    return vec_from_bits(vec_i32_load(from));
}

ALWAYS_INLINE void vec_store(float *to, vec_f32 v) {
    neon_store(to, 0, (int8x16_t)v.q0);
    neon_store(to, 1, (int8x16_t)v.q1);
    neon_store(to, 2, (int8x16_t)v.q2);
    neon_store(to, 3, (int8x16_t)v.q3);
}

#include "backends/cpu/kernels/vec_partial.h"

ALWAYS_INLINE vec_i32 neon_widen_integers(int16x8_t low, int16x8_t high) {
    return (vec_i32){vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low),
                     vmovl_s16(vget_low_s16(high)), vmovl_high_s16(high)};
}

ALWAYS_INLINE vec_f32 neon_widen_floats(float16x8_t low, float16x8_t high) {
    return (vec_f32){vcvt_f32_f16(vget_low_f16(low)), vcvt_high_f32_f16(low),
                     vcvt_f32_f16(vget_low_f16(high)), vcvt_high_f32_f16(high)};
}

ALWAYS_INLINE vec_i32 vec_load_i8(const void *from) {
    int8x16_t bytes = neon_load(from, 0);
    return neon_widen_integers(vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes));
}

/* Every lane fits a signed byte. */
ALWAYS_INLINE void vec_store_i8(void *to, vec_i32 v) {
    neon_store(to, 0, neon_low_bytes(v));
}

ALWAYS_INLINE vec_f32 vec_load_f16(const void *from) {
    return neon_widen_floats((float16x8_t)neon_load(from, 0), (float16x8_t)neon_load(from, 1));
}

ALWAYS_INLINE void vec_store_f16(void *to, vec_f32 v) {
    neon_store(to, 0, (int8x16_t)vcvt_high_f16_f32(vcvt_f16_f32(v.q0), v.q1));
    neon_store(to, 1, (int8x16_t)vcvt_high_f16_f32(vcvt_f16_f32(v.q2), v.q3));
}

/* With a zero put in above its exponent, a code is the F16 of its value over 256, subnormals too.
 */
ALWAYS_INLINE float16x8_t neon_fp8_as_f16(int8x16_t pairs, size_t i) {
    int16x8_t words = i ? (int16x8_t)pairs : vshlq_n_s16((int16x8_t)pairs, 8);
    return (float16x8_t)vandq_s16(vshrq_n_s16(words, 1), vdupq_n_s16((int16_t)0xbf80));
}

ALWAYS_INLINE vec_f32 vec_load_fp8(const void *pairs, size_t i) {
    return neon_widen_floats(neon_fp8_as_f16(neon_load(pairs, 0), i),
                             neon_fp8_as_f16(neon_load(pairs, 1), i));
}

ALWAYS_INLINE vec_i32 vec_look_up(const void *table, vec_i32 v) {
#define QUARTER_LOOK_UP(q) (int32x4_t) vqtbl1q_s8(neon_load(table, 0), (uint8x16_t)(q))
    return VEC_MAP(vec_i32, QUARTER_LOOK_UP, v);
}

/* Each lane meets the one 8 places on, then 4, 2 and 1. Arm's own reductions pair neighbours. */
#define VEC_FOLD(name, op)                                                                         \
    ALWAYS_INLINE float name(vec_f32 v) {                                                          \
        float32x4_t low = op(v.q0, v.q2), high = op(v.q1, v.q3), four = op(low, high);             \
        float32x4_t two = op(four, vextq_f32(four, four, 2));                                      \
        return op(two, vextq_f32(two, two, 1))[0];                                                 \
    }

VEC_FOLD(vec_fold, vaddq_f32)
VEC_FOLD(vec_fold_max, QUARTER_MAX)

ALWAYS_INLINE int32_t vec_i32_fold(vec_i32 v) {
    return vaddvq_s32(QUARTER_ADD(QUARTER_ADD(v.q0, v.q1), QUARTER_ADD(v.q2, v.q3)));
}

ALWAYS_INLINE int32_t vec_i32_fold_max(vec_i32 v) {
    return vmaxvq_s32(vmaxq_s32(vmaxq_s32(v.q0, v.q1), vmaxq_s32(v.q2, v.q3)));
}

/* Both operands are signed here. Narrow codes are the same either way, and 8-bit codes are made
 * signed, which takes the place of the offset. */
typedef vec_i32 vec_dot;

ALWAYS_INLINE int32x4_t neon_dot(int32x4_t sums, int32x4_t codes, int32_t bytes) {
#if defined(__ARM_FEATURE_DOTPROD) && defined(__clang__)
    return vdotq_lane_s32(sums, (int8x16_t)codes, vcreate_s8((uint32_t)bytes), 0);
#elif defined(__ARM_FEATURE_DOTPROD)
    /* As an intrinsic, gcc 12 copies the sums between registers at every other step. */
    __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(codes), "w"(bytes));
    return sums;
#else
    int8x16_t w = (int8x16_t)codes, x = (int8x16_t)vdupq_n_s32(bytes);
    /* Two products fit 16 bits, since no activation is -128. */
    return vpadalq_s16(sums,
                       vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(x)), vmull_high_s8(w, x)));
#endif
}

ALWAYS_INLINE vec_dot vec_dot_begin(const int32_t *offset, int bits) {
    return vec_i32_splat(bits == 8 ? 0 : *offset);
}

ALWAYS_INLINE vec_dot vec_dot_step(vec_dot dot, vec_i32 codes, int32_t bytes, int bits,
                                   size_t step UNUSED) {
    if (bits == 8)
        codes = vec_xor(codes, vec_i32_splat((int32_t)0x80808080));
#define QUARTER_DOT(sums, q) neon_dot(sums, q, bytes)
    return VEC_MAP_2(vec_dot, QUARTER_DOT, dot, codes);
}

ALWAYS_INLINE vec_i32 vec_dot_end(vec_dot dot, const int32_t *offset UNUSED, int bits UNUSED) {
    return dot;
}
