/* layout: how a product's operands lie in a GPU's memory, for the packer and the kernels alike.
 *
 * Weights come in panels of 16 outputs, and activations in groups of 8 rows, which are the A and B
 * operands of one `mma`. Both are series of chunks of 128 inputs, the last padded with zeros. A
 * chunk is one stretch, and its words lie in the order of the lanes that want them, so a warp reads
 * it in whole lines and nothing is ever transposed.
 *
 * A lane's number is 4 * quad + member. Of an A fragment it has four registers: register r holds
 * four bytes of output quad + 8 * (r % 2), from byte 16 * (r / 2) + 4 * member on. Of a B fragment
 * it has two, with the same bytes of row `quad`. Result i is output quad + 8 * (i / 2) of row
 * 2 * member + i % 2. */
#pragma once

#include "ops/fp8.h"
#include "ops/quant.h"
#include "ops/tensor.h"

enum {
    WARP = 32,
    QUADS = 8,
    PANEL = 16,
    GROUP = 8,
    CHUNK = 128,
    CHUNK_BLOCKS = CHUNK / QUANT_BLOCK,
    CHUNK_FRAGMENTS = 8, /* of 16-bit values */
    MOST_CODE_WORDS = 32,
    MOST_SCALE_WORDS = 8
};

enum family {
    FAMILY_PLAIN,   /* one FMA chain for each output, off the tensor cores */
    FAMILY_INTEGER, /* unsigned codes times signed bytes */
    FAMILY_BF16     /* BF16 and FP8 */
};

ALWAYS_INLINE enum family family_of(enum dtype type) {
    return type <= DTYPE_F16             ? FAMILY_PLAIN
           : DTYPE_HAS_INTEGER_DOT(type) ? FAMILY_INTEGER
                                         : FAMILY_BF16;
}

/* ---- Weights ----
 * On tensor cores, a chunk is each lane's code words, and then each quad's scale words. */

ALWAYS_INLINE unsigned weight_bits(enum dtype type) {
    if (family_of(type) == FAMILY_INTEGER)
        return (unsigned)quant_formats[type].bits;
    return type == DTYPE_F32 ? 32 : dtype_is_fp8(type) ? 8 : 16;
}

ALWAYS_INLINE unsigned code_words(enum dtype type) {
    return weight_bits(type) * PANEL * CHUNK / (32 * WARP);
}

/* Integer types have a word for each block, with 16 bits for each of the quad's two outputs: the
 * factor, or a K type's multipliers. Then come the factors of the minimums, or a K type's two
 * factors. FP8 has both outputs' scales for products, which are NaN if a code is, and as stored. */
ALWAYS_INLINE unsigned scale_words(enum dtype type) {
    if (family_of(type) != FAMILY_INTEGER)
        return dtype_is_fp8(type) ? 4 : 0;
    return CHUNK_BLOCKS + (quant_formats[type].is_k          ? 2
                           : quant_formats[type].has_minimum ? CHUNK_BLOCKS
                                                             : 0);
}

ALWAYS_INLINE unsigned weight_chunk_bytes(enum dtype type) {
    return 4 * (WARP * code_words(type) + QUADS * scale_words(type));
}

ALWAYS_INLINE size_t panel_bytes(const struct tensor *weight) {
    return div_up(weight->shape[1], CHUNK) * weight_chunk_bytes(weight->type);
}

/* Words lie in planes, in which each holder has four, or in the last one perhaps two. */
ALWAYS_INLINE unsigned word_index(unsigned n_words, unsigned n_holders, unsigned holder,
                                  unsigned word) {
    unsigned first = word / 4 * 4;
    return first * n_holders + holder * (n_words - first < 4 ? 2 : 4) + word % 4;
}

ALWAYS_INLINE unsigned code_index(enum dtype type, unsigned lane, unsigned word) {
    return word_index(code_words(type), WARP, lane, word);
}

ALWAYS_INLINE unsigned scale_index(enum dtype type, unsigned quad, unsigned word) {
    return WARP * code_words(type) + word_index(scale_words(type), QUADS, quad, word);
}

/* Where some bits of a register's four codes are: under `mask` once `word` is shifted right. */
struct field {
    unsigned word, shift;
    uint32_t mask;
};

/* Codes of an odd width, or of 6 bits, have a second field for the bits above these. */
ALWAYS_INLINE unsigned low_bits(enum dtype type) {
    return weight_bits(type) == 8 ? 8 : weight_bits(type) < 4 ? 2 : 4;
}

ALWAYS_INLINE struct field low_field(enum dtype type, unsigned block, unsigned reg) {
    struct field whole = {4 * block + reg, 0, 0xffffffff};
    struct field nibbles = {2 * block + reg % 2, 4 * (reg / 2), 0x0f0f0f0f};
    struct field pairs = {block, 2 * reg, 0x03030303};
    return low_bits(type) == 8 ? whole : low_bits(type) == 4 ? nibbles : pairs;
}

ALWAYS_INLINE bool has_high_field(enum dtype type) {
    return weight_bits(type) > low_bits(type);
}

ALWAYS_INLINE struct field high_field(enum dtype type, unsigned block, unsigned reg) {
    unsigned first = 2 * low_bits(type);
    struct field one = {first + block / 2, 4 * (block % 2) + reg, 0x01010101};
    struct field two = {first + block, 2 * reg, 0x03030303};
    return weight_bits(type) % 2 ? one : two;
}

/* The scale words that a block needs. They may be the same. */
ALWAYS_INLINE unsigned factor_word(enum dtype type, unsigned block, unsigned which) {
    if (quant_formats[type].is_k)
        return CHUNK_BLOCKS + which;
    return block + (which && quant_formats[type].has_minimum ? CHUNK_BLOCKS : 0);
}

/* Fills all but the codes, for the upper or the lower of a quad's outputs. */
ALWAYS_INLINE void unpack_scales(uint32_t own_word, uint32_t first_factors, uint32_t second_factors,
                                 unsigned upper, struct quant_block *block) {
    block->factors[0] = (uint16_t)(first_factors >> 16 * upper);
    block->factors[1] = (uint16_t)(second_factors >> 16 * upper);
    block->multipliers[0] = (int8_t)(own_word >> 16 * upper);
    block->multipliers[1] = (int8_t)(own_word >> (16 * upper + 8));
}

/* The byte of a chunk that holds a weight of a type without an integer product. F32 and F16 lie in
 * runs of 16 bytes, output by output. An FP8 word has the pairs of two fragments by turns. */
ALWAYS_INLINE unsigned float_weight_offset(enum dtype type, unsigned output, unsigned input) {
    unsigned at = input * weight_bits(type) / 8;
    if (family_of(type) == FAMILY_PLAIN)
        return (at / 16 * PANEL + output) * 16 + at % 16;
    unsigned lane = output % QUADS * 4 + input % 8 / 2, reg = output / QUADS + input % 16 / 8 * 2;
    unsigned fragment = input / 16, word = 4 * (type == DTYPE_BF16 ? fragment : fragment / 2) + reg;
    return 4 * code_index(type, lane, word) + 2 * (input % 2) +
           (type == DTYPE_BF16 ? 0 : fragment % 2);
}

/* ---- Activations ---- */

struct __attribute__((aligned(16))) words4 {
    uint32_t at[4];
};

struct __attribute__((aligned(8))) words2 {
    uint32_t at[2];
};

/* An integer sum that starts from these bits is, read as a float, this much too large. */
#define SUM_BIAS 0x1.8p23f

/* A block beyond a row's end has the scale -0. Its terms are then -0, which changes no sum. */
struct integer_chunk {
    struct words2 codes[CHUNK_BLOCKS][WARP];
    /* For a member's two rows: their scales, and the start of their sums, which takes the weights'
     * zero point out. For a type with a minimum, that is instead the sum of the activations. */
    struct words4 scales_and_starts[CHUNK_BLOCKS][4];
    /* The same for the second half of a block, if that has its own scale. */
    struct words2 seconds[CHUNK_BLOCKS][4];
};

struct bf16_chunk {
    struct words4 fragments[CHUNK_FRAGMENTS / 2][WARP];
};

/* Padded with -0, for the same reason. */
struct plain_chunk {
    struct words4 values[CHUNK / 4][GROUP];
};

ALWAYS_INLINE unsigned group_chunk_bytes(enum dtype type) {
    return family_of(type) == FAMILY_PLAIN     ? sizeof(struct plain_chunk)
           : family_of(type) == FAMILY_INTEGER ? sizeof(struct integer_chunk)
                                               : sizeof(struct bf16_chunk);
}

/* ---- Tiles ---- */

/* Every chip from sm_80 on lets a block have 99 KiB of shared memory. */
enum {
    MOST_SHARED_BYTES = 99 << 10,
    PAIRED_SHARED_BYTES = 81 << 10, /* so that two blocks fit a multiprocessor of an A100 */
    RING_HEADER_BYTES = 256,
    MOST_STAGES = 4,
    ROUND_CHUNKS = 8 /* that a block with few rows takes at once, one for each warp */
};

/* What one block of threads computes. */
struct tile_shape {
    unsigned n_panels, n_groups, n_threads;
};

ALWAYS_INLINE struct tile_shape tile_shape_of(enum dtype type, bool has_few_rows) {
    struct tile_shape few = {1, 1, ROUND_CHUNKS * WARP}, many = {8, 8, 256};
    struct tile_shape plain_few = {2, 1, 128}, plain_many = {4, 4, 128};
    if (family_of(type) == FAMILY_PLAIN)
        return has_few_rows ? plain_few : plain_many;
    return has_few_rows ? few : many;
}

/* A gated product has a panel of each branch for the same outputs. */
ALWAYS_INLINE unsigned tile_outputs(struct tile_shape shape, bool is_gated) {
    return PANEL * (is_gated && shape.n_panels > 1 ? shape.n_panels / 2 : shape.n_panels);
}

/* A stage of the ring in shared memory has one chunk of each of a tile's panels and groups. */
ALWAYS_INLINE unsigned stage_bytes(enum dtype type, struct tile_shape shape) {
    return shape.n_panels * weight_chunk_bytes(type) + shape.n_groups * group_chunk_bytes(type);
}

ALWAYS_INLINE unsigned stage_count(enum dtype type, struct tile_shape shape) {
    unsigned room = family_of(type) == FAMILY_INTEGER ? PAIRED_SHARED_BYTES : MOST_SHARED_BYTES;
    unsigned n = (room - RING_HEADER_BYTES) / stage_bytes(type, shape);
    return n < MOST_STAGES ? n : (unsigned)MOST_STAGES;
}

/* On tensor cores an output is a chain of FMAs, with this many terms for each step of a chunk. */
ALWAYS_INLINE unsigned chunk_steps(enum dtype type) {
    return family_of(type) == FAMILY_INTEGER ? CHUNK_BLOCKS : 1;
}

ALWAYS_INLINE unsigned step_terms(enum dtype type) {
    if (family_of(type) != FAMILY_INTEGER)
        return 1;
    return (unsigned)quant_formats[type].n_scales << quant_formats[type].has_minimum;
}

/* Shared memory has no room for a whole round with many terms for many rows. */
ALWAYS_INLINE unsigned round_chunks(enum dtype type, unsigned n_rows) {
    return step_terms(type) > 2 && n_rows > GROUP / 2 ? ROUND_CHUNKS / 2 : (unsigned)ROUND_CHUNKS;
}

/* A round's terms lie in shared memory as [rows][terms][outputs]. The padding parts the rows'
 * banks. */
ALWAYS_INLINE unsigned round_row_pairs(enum dtype type, unsigned n_rows) {
    return round_chunks(type, n_rows) * chunk_steps(type) * step_terms(type) * PANEL + 2;
}
