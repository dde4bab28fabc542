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
 * lines: scales   for each block, 16 F16 factors, and 16 more if the type has a minimum K types:
 * both rows of factors once, then for each block 2 rows of 16 multipliers MXFP4: for each block, 16
 * signed bytes with the scales' powers of two codes    for each block, `bits` lines. A group is 4
 * neighbouring codes of each output, in the output's 4 bytes of a line. With 8 bits, line g is
 * group g. Otherwise line g / 2 has group g's low 4 bits in nibble g % 2, and the lines from 4 on
 * have the bits above those, for one group after another from each byte's lowest bit. */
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

ALWAYS_INLINE size_t packed_scale_bytes(enum dtype type) {
    if (quant_formats[type].is_k)
        return 2 * FACTOR_ROW_BYTES + K_BLOCKS * 2 * PANEL;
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
        .multipliers = unit + 2 * FACTOR_ROW_BYTES + b * 2 * PANEL,
        .codes = unit + scales + b * (size_t)quant_formats[type].bits * CACHE_LINE};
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
