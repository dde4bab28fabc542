/* The AVX-512 vector header over SIMDe, which runs it on AVX2. The intrinsics that SIMDe 0.7 lacks,
 * or rounds otherwise than the hardware, are written here from the instruction set's manual. */
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "ops/half.h"

#include <math.h>

union lanes {
    __m512 floats;
    __m512i integers;
    float f32[16];
    int32_t i32[16];
    uint32_t u32[16];
};

union narrow_lanes {
    __m256i wide;
    __m128i narrow;
    uint16_t u16[16];
    int8_t i8[16];
};

#define LANE_BY_LANE(name, result, to_union, to_whole, argument, from_union, from_whole, step)     \
    static inline result name(argument v) {                                                        \
        union from_union in = {.from_whole = v};                                                   \
        union to_union out;                                                                        \
        for (size_t i = 0; i < 16; i++)                                                            \
            (step);                                                                                \
        return out.to_whole;                                                                       \
    }

static inline int32_t nearest_integer(float x) {
    return fabsf(x) < 0x1p31f ? (int32_t)nearbyintf(x) : INT32_MIN;
}

LANE_BY_LANE(emulate_cvtepi32_ps, __m512, lanes, floats, __m512i, lanes, integers,
             out.f32[i] = (float)in.i32[i])
LANE_BY_LANE(emulate_cvtps_epi32, __m512i, lanes, integers, __m512, lanes, floats,
             out.i32[i] = nearest_integer(in.f32[i]))
LANE_BY_LANE(emulate_cvtepi8_epi32, __m512i, lanes, integers, __m128i, narrow_lanes, narrow,
             out.i32[i] = (int32_t)in.i8[i])
LANE_BY_LANE(emulate_cvtepi32_epi16, __m256i, narrow_lanes, wide, __m512i, lanes, integers,
             out.u16[i] = (uint16_t)in.u32[i])
LANE_BY_LANE(emulate_cvtph_ps, __m512, lanes, floats, __m256i, narrow_lanes, wide,
             out.f32[i] = f16_to_f32(in.u16[i]))
LANE_BY_LANE(emulate_cvtps_ph, __m256i, narrow_lanes, wide, __m512, lanes, floats,
             out.u16[i] = f16_from_f32(in.f32[i]))

/* Like the instructions, these two take any address. */
static inline __m512 emulate_maskz_loadu_ps(unsigned mask, const float *from) {
    union lanes out = {0};
    for (size_t i = 0; i < 16; i++)
        if (mask >> i & 1)
            memcpy(&out.f32[i], (const char *)from + i * sizeof *from, sizeof *from);
    return out.floats;
}

static inline void emulate_mask_storeu_ps(float *to, unsigned mask, __m512 v) {
    union lanes in = {.floats = v};
    for (size_t i = 0; i < 16; i++)
        if (mask >> i & 1)
            memcpy((char *)to + i * sizeof *to, &in.f32[i], sizeof *to);
}

LANE_BY_LANE(emulate_cvtepi16_epi32, __m512i, lanes, integers, __m256i, narrow_lanes, wide,
             out.i32[i] = (int16_t)in.u16[i])
LANE_BY_LANE(emulate_signs, __m512i, lanes, integers, __m512i, lanes, integers,
             out.i32[i] = in.i32[i] < 0 ? -1 : 0)

static inline __m512i emulate_mask_compress_epi32(__m512i rest, unsigned mask, __m512i v) {
    union lanes out = {.integers = rest}, in = {.integers = v};
    for (size_t i = 0, n = 0; i < 16; i++)
        if (mask >> i & 1)
            out.i32[n++] = in.i32[i];
    return out.integers;
}

static inline float flushed(float x) {
    return fabsf(x) < 0x1p-126f ? copysignf(0.0f, x) : x;
}

static inline __m512 emulate_dpbf16_ps(__m512 sums, __m512i a, __m512i b) {
    union lanes out = {.floats = sums}, left = {.integers = a}, right = {.integers = b};
    for (size_t i = 0; i < 16; i++)
        for (int shift = 16; shift >= 0; shift -= 16)
            out.f32[i] = flushed(fmaf(flushed(bf16_to_f32((uint16_t)(left.u32[i] >> shift))),
                                      flushed(bf16_to_f32((uint16_t)(right.u32[i] >> shift))),
                                      flushed(out.f32[i])));
    return out.floats;
}

#undef _mm512_cvtepi32_ps
#undef _mm512_cvtps_epi32
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#undef _mm512_dpbf16_ps
#undef _mm512_cvtepi16_epi32
#undef _mm512_srai_epi32
#undef _mm512_mask_compress_epi32
#define _mm512_cvtepi16_epi32 emulate_cvtepi16_epi32
#define _mm512_srai_epi32(v, thirty_one) emulate_signs(v)
#define _mm512_mask_compress_epi32 emulate_mask_compress_epi32
#define _mm512_cvtepi32_ps emulate_cvtepi32_ps
#define _mm512_cvtps_epi32 emulate_cvtps_epi32
#define _mm512_cvtepi8_epi32 emulate_cvtepi8_epi32
#define _mm512_cvtepi32_epi16 emulate_cvtepi32_epi16
#define _mm512_cvtph_ps emulate_cvtph_ps
#define _mm512_cvtps_ph(v, rounding) emulate_cvtps_ph(v)
#define _mm512_maskz_loadu_ps emulate_maskz_loadu_ps
#define _mm512_mask_storeu_ps emulate_mask_storeu_ps
#define _mm512_dpbf16_ps(sums, a, b) emulate_dpbf16_ps(sums, (__m512i)(a), (__m512i)(b))

#define VEC_EMULATES_BF16
#include "backends/cpu/kernels/vec_avx512.h"
