#include "ops/quant.h"

#include <math.h>

enum {
    HALF_BLOCK = QUANT_BLOCK / 2
};

static uint16_t load_u16(const uint8_t *bytes) {
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

/* Q8_0: factor, 32 signed bytes. */
static void read_q8(const uint8_t *restrict stored, struct quant_block *restrict block) {
    block->factors[0] = load_u16(stored);
    for (size_t i = 0; i < QUANT_BLOCK; i++)
        block->codes[i] = stored[2 + i] ^ 0x80;
}

static void read_nibbles(const uint8_t *restrict nibbles, uint8_t *restrict codes) {
    for (size_t i = 0; i < HALF_BLOCK; i++) {
        codes[i] = nibbles[i] & 15;
        codes[i + HALF_BLOCK] = nibbles[i] >> 4;
    }
}

/* MXFP4: exponent, 16 bytes with codes i and i + 16. */
static void read_mxfp4(const uint8_t *restrict stored, struct quant_block *restrict block) {
    block->factors[0] = stored[0];
    read_nibbles(stored + 1, block->codes);
}

/* Q4_0 to Q5_1, and IQ4_NL: factor, [minimum], [32 fifth bits], 16 bytes of nibbles. */
static void read_q4_q5(const struct quant_format *format, const uint8_t *restrict stored,
                       struct quant_block *restrict block) {
    for (int i = 0; i <= format->has_minimum; i++, stored += 2)
        block->factors[i] = load_u16(stored);
    read_nibbles(format->bits == 5 ? stored + 4 : stored, block->codes);
    if (format->bits == 5)
        for (size_t i = 0; i < QUANT_BLOCK; i++)
            block->codes[i] |= (uint8_t)((stored[i / 8] >> i % 8 & 1) << 4);
}

/* Q4_K and Q5_K: two factors, 12 bytes of 6-bit multipliers, [32 bytes with a fifth bit for each
 * block], and 32 bytes for each pair of blocks. The minimum is subtracted. */
static void read_q4k_q5k(int bits, const uint8_t *restrict stored, size_t b,
                         struct quant_block *restrict block) {
    block->factors[0] = load_u16(stored);
    block->factors[1] = load_u16(stored + 2) ^ 0x8000;
    const uint8_t *packed = stored + 4;
    for (size_t i = 0; i < 2; i++) {
        int own = packed[4 * i + b % 4];
        int multiplier = b < 4 ? own & 63 : (packed[4 + b] >> 4 * i & 15) | own >> 6 << 4;
        block->multipliers[i] = (int8_t)multiplier;
    }
    const uint8_t *fifth = stored + 16, *nibbles = fifth + (bits == 5 ? 32 : 0) + b / 2 * 32;
    for (size_t i = 0; i < QUANT_BLOCK; i++)
        block->codes[i] = nibbles[i] >> b % 2 * 4 & 15;
    if (bits == 5)
        for (size_t i = 0; i < QUANT_BLOCK; i++)
            block->codes[i] |= (uint8_t)((fifth[i] >> b & 1) << 4);
}

/* Q6_K: 128 bytes of low nibbles, 64 of high bit pairs, 16 signed multipliers, the factor. */
static void read_q6k(const uint8_t *restrict stored, size_t b, struct quant_block *restrict block) {
    const uint8_t *low = stored + b / 4 * 64 + b % 2 * 32, *high = stored + 128 + b / 4 * 32;
    unsigned low_shift = b % 4 / 2 * 4, high_shift = b % 4 * 2;
    for (size_t i = 0; i < QUANT_BLOCK; i++)
        block->codes[i] = (uint8_t)((low[i] >> low_shift & 15) | (high[i] >> high_shift & 3) << 4);
    memcpy(block->multipliers, stored + 192 + 2 * b, 2);
    block->factors[0] = load_u16(stored + 208);
}

/* 32 bytes hold two bits of each code of four blocks. */
static void read_bit_pairs(const uint8_t *restrict pairs, size_t b, uint8_t *restrict codes) {
    for (size_t i = 0; i < QUANT_BLOCK; i++)
        codes[i] = pairs[b / 4 * QUANT_BLOCK + i] >> b % 4 * 2 & 3;
}

/* Q2_K: 16 bytes of multipliers, 64 of bit pairs, two factors. The minimum is subtracted. */
static void read_q2k(const uint8_t *restrict stored, size_t b, struct quant_block *restrict block) {
    memcpy(block->multipliers, stored + 2 * b, 2);
    read_bit_pairs(stored + 16, b, block->codes);
    block->factors[0] = load_u16(stored + 80);
    block->factors[1] = load_u16(stored + 82) ^ 0x8000;
}

/* Six bits, from the low four of one number and the low two of another, less 32. */
static int8_t join_multiplier(int low, int high) {
    return (int8_t)(((low & 15) | (high & 3) << 4) - 32);
}

/* Q3_K: 32 bytes with a third bit for each block, 64 of bit pairs, 8 with the 16 multipliers' low
 * bits and 4 with their high ones, the factor. */
static void read_q3k(const uint8_t *restrict stored, size_t b, struct quant_block *restrict block) {
    read_bit_pairs(stored + 32, b, block->codes);
    for (size_t i = 0; i < QUANT_BLOCK; i++)
        block->codes[i] |= (uint8_t)((stored[i] >> b & 1) << 2);
    for (size_t half = 0, i = 2 * b; half < 2; half++, i++)
        block->multipliers[half] =
            join_multiplier(stored[96 + i % 8] >> i / 8 * 4, stored[104 + i % 4] >> i / 4 * 2);
    block->factors[0] = load_u16(stored + 108);
}

/* IQ4_XS: the factor, 2 bytes with the 8 multipliers' high bits and 4 with their low ones, and 16
 * bytes of nibbles for each block. */
static void read_iq4xs(const uint8_t *restrict stored, size_t b,
                       struct quant_block *restrict block) {
    block->factors[0] = load_u16(stored);
    block->multipliers[0] =
        join_multiplier(stored[4 + b / 2] >> b % 2 * 4, load_u16(stored + 2) >> 2 * b);
    read_nibbles(stored + 8 + b * HALF_BLOCK, block->codes);
}

void quant_read_block(enum dtype type, const void *row, size_t index, struct quant_block *block) {
    const struct quant_format *format = &quant_formats[type];
    const uint8_t *stored = (const uint8_t *)row + (format->is_k ? index / K_BLOCKS : index) *
                                                       dtype_table[type].block_bytes;
    block->factors[1] = 0;
    block->multipliers[0] = block->multipliers[1] = 0;
    size_t b = index % K_BLOCKS;
    switch (type) {
    case DTYPE_Q8_0:
        read_q8(stored, block);
        break;
    case DTYPE_MXFP4:
        read_mxfp4(stored, block);
        break;
    case DTYPE_Q2_K:
        read_q2k(stored, b, block);
        break;
    case DTYPE_Q3_K:
        read_q3k(stored, b, block);
        break;
    case DTYPE_Q4_K:
    case DTYPE_Q5_K:
        read_q4k_q5k(format->bits, stored, b, block);
        break;
    case DTYPE_Q6_K:
        read_q6k(stored, b, block);
        break;
    case DTYPE_IQ4_XS:
        read_iq4xs(stored, b, block);
        break;
    default:
        read_q4_q5(format, stored, block);
    }
}

void quant_decode_block(enum dtype type, const struct quant_block *block, size_t n_values,
                        float *values) {
    const struct quant_format *format = &quant_formats[type];
    size_t run = QUANT_BLOCK / (size_t)format->n_scales;
    for (int half = 0; half < format->n_scales; half++) {
        float scale = quant_scale(type, block, half);
        float minimum = format->has_minimum ? quant_minimum(type, block, half) : 0.0f;
        for (size_t i = (size_t)half * run; i < min_size(n_values, (size_t)(half + 1) * run); i++)
            values[i] = scale * (float)quant_integer(type, block->codes[i]) + minimum;
    }
}

/* Both encoders round as GGUF's reference quantiser does, so that converting at load gives the
 * weights of a file converted beforehand. */
static void encode_q8(const float *restrict x, float inverse, int8_t *restrict codes) {
    for (size_t i = 0; i < QUANT_BLOCK; i++)
        codes[i] = quant_q8_code(x[i] * inverse);
}

static void encode_q4(const float *restrict x, float inverse, uint8_t *restrict nibbles) {
    for (size_t i = 0; i < HALF_BLOCK; i++) {
        int low = (int)(x[i] * inverse + 8.5f), high = (int)(x[i + HALF_BLOCK] * inverse + 8.5f);
        nibbles[i] = (uint8_t)((low < 15 ? low : 15) | (high < 15 ? high : 15) << 4);
    }
}

void quant_encode_block(enum dtype type, const float values[QUANT_BLOCK], void *stored) {
    static const float zeros[QUANT_BLOCK];
    uint32_t largest = f32_largest_magnitude_bits(values, QUANT_BLOCK);
    float scale = f32_from_bits(largest) / 127.0f;
    if (type == DTYPE_Q4_0) { /* the value of largest magnitude takes the code for -8 */
        size_t at = 0;
        while ((f32_bits(values[at]) & F32_ABS_MASK) != largest)
            at++;
        scale = values[at] / -8.0f;
    }
    uint16_t factor = f16_from_f32(scale);
    memcpy(stored, &factor, sizeof factor);
    bool has_codes = quant_has_codes(largest);
    float inverse = has_codes ? 1.0f / scale : 0.0f;
    if (type == DTYPE_Q4_0)
        encode_q4(has_codes ? values : zeros, inverse, (uint8_t *)stored + 2);
    else
        encode_q8(has_codes ? values : zeros, inverse, (int8_t *)stored + 2);
}

void quant_round_activations(const float *x, size_t n_values, struct quant_activations *block) {
    uint32_t largest = f32_largest_magnitude_bits(x, n_values);
    *block = (struct quant_activations){.scale = quant_activation_scale(largest)};
    if (!quant_has_codes(largest))
        return;
    float inverse = 127.0f / f32_from_bits(largest);
    for (size_t i = 0; i < n_values; i++)
        block->codes[i] = (int8_t)rintf(x[i] * inverse);
}
