/* packed: the layout of weight matrices for the vector kernels, the same for all of them.
 *
 * A matrix is a series of panels. A panel holds 16 outputs, one for each vector lane, and is
 * contiguous over the inputs, so that a kernel reads one stream and never adds across lanes.
 * Outputs are padded to a multiple of 64 and inputs to a multiple of 32, with zeros.
 *
 * F32 and F16 panels have one vector for each input, and BF16 panels one for each pair of inputs.
 *
 * An FP8 panel has 2,048 codes and a line of 16 scales for each 128 inputs. The line follows its
 * codes in DTYPE_FP8, and all the panel's codes in DTYPE_FP8_SEPARATE. Codes go by pairs of inputs,
 * in 2 bytes for each output. A scale's sign is moved to its codes, and its sign bit says instead
 * that one of them is NaN, so that a kernel need not look at each.
 *
 * A quantised panel is a series of units of 2 blocks (4 for MXFP4, 8 for the K types), and ends
 * with its last block. A unit has its blocks' scales and then their codes, each part whole cache
 * lines.
 *
 * A block's scales are 16 F16 factors, and 16 more if the type has a minimum. The K types have both
 * rows of factors once, and then for each block its one or two rows of 16 multipliers. MXFP4 has 16
 * signed bytes for each block, with the scales' powers of two.
 *
 * A block's codes are `bits` lines. A group is 4 neighbouring codes of each output, in the output's
 * 4 bytes of a line, and several groups share those bytes: see packed_field. */
#pragma once

#include "ops/fp8.h"
#include "ops/op.h"
#include "ops/quant.h"

enum {
    PANEL = 16,
    PANEL_PADDING = 64,
    GROUP_CODES = 4,
    BLOCK_GROUPS = QUANT_BLOCK / GROUP_CODES,
    FACTOR_ROW_BYTES = PANEL * 2,
    FP8_CODE_BYTES = PANEL * FP8_BLOCK,
    FP8_SCALE_BYTES = PANEL * sizeof(float)
};

ALWAYS_INLINE size_t packed_unit_blocks(enum dtype type) {
    return quant_formats[type].is_k ? K_BLOCKS : quant_formats[type].is_mx ? 4 : 2;
}

ALWAYS_INLINE size_t packed_multiplier_rows(enum dtype type) {
    const struct quant_format *format = &quant_formats[type];
    return !format->is_k ? 0 : format->has_minimum ? 2 : (size_t)format->n_scales;
}

ALWAYS_INLINE size_t packed_scale_bytes(enum dtype type) {
    if (quant_formats[type].is_k)
        return 2 * FACTOR_ROW_BYTES + K_BLOCKS * packed_multiplier_rows(type) * PANEL;
    return (quant_formats[type].has_minimum ? 4 : 2) * (size_t)FACTOR_ROW_BYTES;
}

ALWAYS_INLINE size_t packed_unit_bytes(enum dtype type) {
    return packed_scale_bytes(type) +
           packed_unit_blocks(type) * (size_t)quant_formats[type].bits * CACHE_LINE;
}

/* Where a block's parts lie in a quantised panel. */
struct packed_offsets {
    size_t factors, multipliers, codes;
};

ALWAYS_INLINE struct packed_offsets packed_block_offsets(enum dtype type, size_t block) {
    size_t n_blocks = packed_unit_blocks(type), b = block % n_blocks;
    size_t unit = block / n_blocks * packed_unit_bytes(type), scales = packed_scale_bytes(type);
    return (struct packed_offsets){
        .factors = unit + (quant_formats[type].is_k ? 0 : b * (scales / n_blocks)),
        .multipliers = unit + 2 * FACTOR_ROW_BYTES + b * packed_multiplier_rows(type) * PANEL,
        .codes = unit + scales + b * (size_t)quant_formats[type].bits * CACHE_LINE};
}

/* Some bits of a group's codes: `n_bits` of each byte of one of the block's lines, from `shift` on.
 * The low field has a code's lowest bits, and the high field the rest, if there are any. */
struct packed_field {
    unsigned line, shift, n_bits;
};

/* With 3 bits, each line has two whole groups, and the last two groups fill what is left. */
ALWAYS_INLINE struct packed_field packed_low_field(int bits, size_t group) {
    unsigned g = (unsigned)group, n_bits = bits == 5 || bits == 6 ? 4 : (unsigned)bits;
    if (bits == 3 && g >= 6)
        return (struct packed_field){g - 6, 6, 2};
    return (struct packed_field){g / (8 / n_bits), g % (8 / n_bits) * n_bits, n_bits};
}

ALWAYS_INLINE struct packed_field packed_high_field(int bits, size_t group) {
    unsigned g = (unsigned)group, n_bits = bits == 5 || bits == 6 ? (unsigned)bits - 4 : 0;
    if (bits == 3)
        return (struct packed_field){2, g, g >= 6};
    return (struct packed_field){4 + g * n_bits / 8, g * n_bits % 8, n_bits};
}

/* A field's bits, once they are the lowest of each byte. */
ALWAYS_INLINE uint32_t packed_field_mask(struct packed_field field) {
    return ((1u << field.n_bits) - 1) * 0x01010101u;
}

/* Where the parts of an FP8 panel lie: each block's are one step after the last's. */
struct packed_fp8_layout {
    size_t code_step, first_scales, scale_step;
};

ALWAYS_INLINE struct packed_fp8_layout packed_fp8_layout(enum dtype type, size_t panel_bytes) {
    size_t both = FP8_CODE_BYTES + FP8_SCALE_BYTES;
    if (type == DTYPE_FP8)
        return (struct packed_fp8_layout){both, FP8_CODE_BYTES, both};
    return (struct packed_fp8_layout){FP8_CODE_BYTES, panel_bytes / both * FP8_CODE_BYTES,
                                      FP8_SCALE_BYTES};
}

size_t packed_panel_bytes(const struct tensor *weight);
size_t packed_bytes(const struct tensor *weight);

/* `first_row` is a multiple of PANEL_PADDING, and so is `n_rows` unless the run is the last. */
void packed_write(const struct tensor *weight, size_t first_row, size_t n_rows, const void *rows);

/* The embedding operator on a packed matrix, which a tied output head can then share. */
op_range_fn packed_embed;
