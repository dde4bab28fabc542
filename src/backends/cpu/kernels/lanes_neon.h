/* The operations of lanes.h on 64-bit Arm. */
#pragma once

#define QUARTER_SUBTRACT(a, b) (int32x4_t)((uint32x4_t)(a) - (uint32x4_t)(b))
#define QUARTER_UNSIGNED_MAX(a, b) (int32x4_t) vmaxq_u32((uint32x4_t)(a), (uint32x4_t)(b))

VEC_BINARY(vec_i32, vec_i32_sub, vec_i32, QUARTER_SUBTRACT)
VEC_BINARY(vec_i32, vec_i32_min, vec_i32, vminq_s32)
VEC_BINARY(vec_i32, vec_u32_max, vec_i32, QUARTER_UNSIGNED_MAX)
VEC_UNARY(vec_i32, vec_signs, vec_i32, (int32x4_t)vcltzq_s32)

ALWAYS_INLINE vec_i32 vec_load_i16(const void *from) {
    return neon_widen_integers((int16x8_t)neon_load(from, 0), (int16x8_t)neon_load(from, 1));
}

ALWAYS_INLINE void vec_store_i16(void *to, vec_i32 v) {
    neon_store(to, 0, neon_low_halves(v.q0, v.q1));
    neon_store(to, 1, neon_low_halves(v.q2, v.q3));
}

ALWAYS_INLINE int32x4_t quarter_left_totals(int32x4_t q, size_t half) {
    return half == 1 ? vtrn1q_s32(vdupq_n_s32(0), q)
                     : vcombine_s32(vdup_n_s32(0), vdup_laneq_s32(q, 1));
}

ALWAYS_INLINE vec_i32 vec_left_totals(vec_i32 v, size_t half) {
    int32x4_t zero = vdupq_n_s32(0);
    if (half == 8)
        return (vec_i32){zero, zero, vdupq_laneq_s32(v.q1, 3), vdupq_laneq_s32(v.q1, 3)};
    if (half == 4)
        return (vec_i32){zero, vdupq_laneq_s32(v.q0, 3), zero, vdupq_laneq_s32(v.q2, 3)};
#define QUARTER_LEFT_TOTALS(q) quarter_left_totals(q, half)
    return VEC_MAP(vec_i32, QUARTER_LEFT_TOTALS, v);
}

ALWAYS_INLINE vec_i32 vec_last(vec_i32 v) {
    return vec_i32_splat(v.q3[3]);
}

/* Stores the lanes of a quarter that the low four of `bits` choose, and returns their end. */
ALWAYS_INLINE char *quarter_store_chosen(char *to, int32x4_t q, unsigned bits, size_t lane_bytes) {
    enum {
        A = 0x03020100, /* the bytes of each lane, for `tbl` */
        B = 0x07060504,
        C = 0x0b0a0908,
        D = 0x0f0e0d0c
    };
    static const int32x4_t places[16] = {
        {0}, {A},    {B},    {A, B},    {C},    {A, C},    {B, C},    {A, B, C},
        {D}, {A, D}, {B, D}, {A, B, D}, {C, D}, {A, C, D}, {B, C, D}, {A, B, C, D}};
    static const uint8_t counts[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    int8x16_t chosen = vqtbl1q_s8((int8x16_t)q, (uint8x16_t)places[bits % 16]);
    if (lane_bytes == 4)
        neon_store(to, 0, chosen);
    else
        vst1_s8((int8_t *)to, (int8x8_t)vmovn_s32((int32x4_t)chosen));
    return to + counts[bits % 16] * lane_bytes;
}

ALWAYS_INLINE void vec_store_chosen(void *to, vec_i32 v, unsigned lanes, size_t lane_bytes) {
    to = quarter_store_chosen(to, v.q0, lanes, lane_bytes);
    to = quarter_store_chosen(to, v.q1, lanes >> 4, lane_bytes);
    to = quarter_store_chosen(to, v.q2, lanes >> 8, lane_bytes);
    quarter_store_chosen(to, v.q3, lanes >> 12, lane_bytes);
}

/* Arm's cores notice a run of whole lines being written, and stream it by themselves. */
ALWAYS_INLINE void vec_stream(void *to, vec_i32 v) {
    vec_store(to, vec_from_bits(v));
}

ALWAYS_INLINE void vec_end_streaming(void) {
}

ALWAYS_INLINE unsigned vec_nonzero_bytes(const void *from) {
    int8x16_t bytes = neon_load(from, 0);
    return neon_byte_bits(vtstq_s8(bytes, bytes));
}

ALWAYS_INLINE float lane_from_f16(uint16_t bits) {
    return vcvt_f32_f16((float16x4_t)vcreate_u16(bits))[0];
}

ALWAYS_INLINE float lane_and_bits(float x, uint32_t bits) {
    return ((float32x2_t)vand_u32((uint32x2_t)vdup_n_f32(x), vcreate_u32(bits)))[0];
}
