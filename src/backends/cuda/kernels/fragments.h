/* fragments: one panel times one group of rows on tensor cores, a step at a time.
 *
 * A step gives terms, and an output is the chain fmaf(value, factor, sum) over them in ascending
 * order. For the integer types that is the definition. For BF16 and FP8 a term is a chunk's sum,
 * which eight `mma` of one shape form from zero. Both product kernels call this, so the number of
 * rows changes who forms a term, and never a bit. */
#pragma once

#include "backends/cuda/kernels/simt.h"

/* A lane's share of a chunk of weights. */
struct chunk_words {
    uint32_t codes[MOST_CODE_WORDS], scales[MOST_SCALE_WORDS];
};

/* Factors are by the block's half, and by the lower and upper output or the first and second row.
 */
struct weight_step {
    uint32_t fragments[CHUNK_FRAGMENTS][4];
    float factors[2][2], minimums[2][2];
};

struct row_step {
    uint32_t fragments[CHUNK_FRAGMENTS][2];
    float scales[2];
    uint32_t starts[2][2];
};

struct term {
    float values[4], factors[4];
};

DEVICE void load_words(const uint32_t *planes, unsigned n_words, unsigned n_holders,
                       unsigned holder, uint32_t *words) {
    UNROLL
    for (unsigned first = 0; first < n_words; first += 4) {
        const uint32_t *own = planes + word_index(n_words, n_holders, holder, first);
        struct words4 four = {{0}};
        struct words2 two = {{0}};
        if (n_words - first >= 4)
            four = *(const struct words4 *)own;
        else
            two = *(const struct words2 *)own;
        UNROLL
        for (unsigned i = 0; i < 4; i++)
            if (first + i < n_words)
                words[first + i] = n_words - first >= 4 ? four.at[i] : two.at[i % 2];
    }
}

DEVICE void load_chunk(enum dtype type, const char *chunk, struct chunk_words *words) {
    const uint32_t *planes = (const uint32_t *)chunk;
    load_words(planes, code_words(type), WARP, lane_index(), words->codes);
    load_words(planes + scale_index(type, 0, 0), scale_words(type), QUADS, lane_index() / 4,
               words->scales);
}

DEVICE uint32_t levels_of_four(enum dtype type, uint32_t codes) {
    uint32_t table[4] = {0};
    UNROLL
    for (unsigned i = 0; i < 16; i++)
        table[i / 4] |= (uint32_t)quant_levels[quant_formats[type].levels][i] << 8 * (i % 4);
    uint32_t nibbles = pick_bytes(codes | codes >> 4, 0, 0x4420), sizes = nibbles & 0x7777;
    return pick_bytes(pick_bytes(table[0], table[1], sizes), pick_bytes(table[2], table[3], sizes),
                      0x3210 | (nibbles & 0x8888) >> 1);
}

DEVICE uint32_t read_field(const struct chunk_words *words, struct field field) {
    return words->codes[field.word] >> field.shift & field.mask;
}

DEVICE void decode_integers(enum dtype type, const struct chunk_words *words, unsigned block,
                            struct weight_step *step) {
    UNROLL
    for (unsigned reg = 0; reg < 4; reg++) {
        uint32_t codes = read_field(words, low_field(type, block, reg));
        if (has_high_field(type))
            codes |= read_field(words, high_field(type, block, reg)) << low_bits(type);
        step->fragments[0][reg] = quant_formats[type].levels ? levels_of_four(type, codes) : codes;
    }
    UNROLL
    for (unsigned upper = 0; upper < 2; upper++) {
        struct quant_block header;
        unpack_scales(words->scales[block], words->scales[factor_word(type, block, 0)],
                      words->scales[factor_word(type, block, 1)], upper, &header);
        UNROLL
        for (int half = 0; half < 2; half++) {
            step->factors[half][upper] = quant_scale(type, &header, half);
            step->minimums[half][upper] = quant_minimum(type, &header, half);
        }
    }
}

/* The codes in bytes 1 and 3. With their bits in a BF16's places, they are 2^120 too small. */
DEVICE uint32_t widen_fp8(uint32_t codes) {
    return multiply_bf16x2((codes & 0x80008000) | (codes & 0x7f007f00) >> 4, 0x7b807b80);
}

DEVICE void decode_weights(enum dtype type, const struct chunk_words *words, unsigned index,
                           struct weight_step *step) {
    if (family_of(type) == FAMILY_INTEGER) {
        decode_integers(type, words, index, step);
        return;
    }
    UNROLL
    for (unsigned i = 0; i < 4 * CHUNK_FRAGMENTS; i++) {
        unsigned fragment = i / 4, reg = i % 4;
        step->fragments[fragment][reg] =
            type == DTYPE_BF16
                ? words->codes[i]
                : widen_fp8(words->codes[fragment / 2 * 4 + reg] << (fragment % 2 ? 0 : 8));
    }
    UNROLL
    for (unsigned upper = 0; upper < 2; upper++)
        step->factors[0][upper] = type == DTYPE_BF16 ? 1.0f : f32_from_bits(words->scales[upper]);
}

DEVICE void load_rows(enum dtype type, const char *chunk, unsigned index, struct row_step *step) {
    if (family_of(type) == FAMILY_BF16) {
        UNROLL
        for (unsigned pair = 0; pair < CHUNK_FRAGMENTS / 2; pair++) {
            struct words4 words = ((const struct bf16_chunk *)chunk)->fragments[pair][lane_index()];
            UNROLL
            for (unsigned i = 0; i < 4; i++)
                step->fragments[2 * pair + i / 2][i % 2] = words.at[i];
        }
        return;
    }
    const struct integer_chunk *rows = (const struct integer_chunk *)chunk;
    struct words2 codes = rows->codes[index][lane_index()];
    struct words4 facts = rows->scales_and_starts[index][lane_index() % 4];
    struct words2 seconds = rows->seconds[index][lane_index() % 4];
    UNROLL
    for (unsigned i = 0; i < 2; i++) {
        step->fragments[0][i] = codes.at[i];
        step->scales[i] = f32_from_bits(facts.at[i]);
        step->starts[0][i] = facts.at[2 + i];
        step->starts[1][i] = seconds.at[i];
    }
}

DEVICE struct term integer_term(enum dtype type, const struct weight_step *w,
                                const struct row_step *x, unsigned half) {
    uint32_t sums[4];
    UNROLL
    for (unsigned i = 0; i < 4; i++)
        sums[i] = quant_formats[type].has_minimum ? f32_bits(SUM_BIAS) : x->starts[half][i % 2];
    if (quant_formats[type].n_scales == 2)
        mma_m16n8k16(sums, w->fragments[0] + 2 * half, x->fragments[0][half]);
    else
        mma_m16n8k32(sums, w->fragments[0], x->fragments[0]);
    struct term term;
    UNROLL
    for (unsigned i = 0; i < 4; i++) {
        term.values[i] = f32_from_bits(sums[i]) - SUM_BIAS;
        term.factors[i] = w->factors[half][i / 2] * x->scales[i % 2];
    }
    return term;
}

/* warp */
DEVICE struct term form_term(enum dtype type, const struct weight_step *w, const struct row_step *x,
                             unsigned index) {
    bool has_minimum = quant_formats[type].has_minimum, is_minimum = has_minimum && index % 2;
    unsigned half = index >> has_minimum;
    if (family_of(type) == FAMILY_INTEGER && !is_minimum)
        return integer_term(type, w, x, half);
    struct term term;
    UNROLL
    for (unsigned i = 0; i < 4; i++) { /* the minimum's, or else an empty sum */
        term.values[i] = is_minimum ? f32_from_bits(x->starts[half][i % 2]) : 0.0f;
        term.factors[i] = is_minimum ? w->minimums[half][i / 2] : w->factors[0][i / 2];
    }
    UNROLL
    for (unsigned i = 0; i < CHUNK_FRAGMENTS; i++)
        if (family_of(type) == FAMILY_BF16)
            mma_bf16(term.values, w->fragments[i], x->fragments[i]);
    return term;
}

/* Of a lane's result i: its output in the panel, and its row in the group. */
DEVICE unsigned result_output(unsigned i) {
    return lane_index() / 4 + QUADS * (i / 2);
}

DEVICE unsigned result_row(unsigned i) {
    return lane_index() % 4 * 2 + i % 2;
}
