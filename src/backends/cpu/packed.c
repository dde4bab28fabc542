#include "backends/cpu/packed.h"

#include "ops/convert.h"
#include "runtime/device.h"

#include <assert.h>

static_assert(WEIGHT_ROW_GROUP % PANEL_PADDING == 0, "a run of rows must be whole panels");

enum {
    LINE_WORDS = CACHE_LINE / sizeof(uint32_t)
};

/* The bytes that one output has in one vector of a plain panel. */
static size_t lane_bytes(enum dtype type) {
    return type == DTYPE_F16 || dtype_is_fp8(type) ? 2 : 4;
}

size_t packed_panel_bytes(const struct tensor *weight) {
    enum dtype type = weight->type;
    size_t n_blocks = div_up(weight->shape[1], QUANT_BLOCK);
    if (DTYPE_HAS_INTEGER_DOT(type))
        return div_up(n_blocks, packed_unit_blocks(type)) * packed_scale_bytes(type) +
               n_blocks * (size_t)quant_formats[type].bits * CACHE_LINE;
    return PANEL * dtype_row_bytes(type, n_blocks * QUANT_BLOCK);
}

size_t packed_bytes(const struct tensor *weight) {
    return round_up(weight->shape[0], PANEL_PADDING) / PANEL * packed_panel_bytes(weight);
}

ALWAYS_INLINE void write_block(enum dtype type, const struct quant_block *block, char *panel,
                               size_t index, size_t lane) {
    const struct quant_format *format = &quant_formats[type];
    struct packed_offsets at = packed_block_offsets(type, index);
    if (format->is_mx)
        ((int8_t *)(panel + at.factors))[lane] = (int8_t)(block->factors[0] - 128);
    for (size_t i = 0; !format->is_mx && i <= format->has_minimum; i++)
        ((uint16_t *)(panel + at.factors))[i * PANEL + lane] = block->factors[i];
    for (size_t i = 0; i < packed_multiplier_rows(type); i++)
        ((int8_t *)(panel + at.multipliers))[i * PANEL + lane] = block->multipliers[i];

    uint32_t groups[BLOCK_GROUPS], lines[8] = {0};
    memcpy(groups, block->codes, sizeof groups);
    UNROLL
    for (size_t g = 0; g < BLOCK_GROUPS; g++) {
        struct packed_field low = packed_low_field(format->bits, g);
        struct packed_field high = packed_high_field(format->bits, g);
        lines[low.line] |= (groups[g] & packed_field_mask(low)) << low.shift;
        lines[high.line] |= (groups[g] >> low.n_bits & packed_field_mask(high)) << high.shift;
    }
    UNROLL
    for (int i = 0; i < format->bits; i++)
        ((uint32_t *)(panel + at.codes))[(size_t)i * LINE_WORDS + lane] = lines[i];
}

static uint32_t read_field(const uint32_t *lines, struct packed_field field) {
    return lines[field.line * LINE_WORDS] >> field.shift & packed_field_mask(field);
}

static void read_block(enum dtype type, const char *panel, size_t index, size_t lane,
                       struct quant_block *block) {
    const struct quant_format *format = &quant_formats[type];
    struct packed_offsets at = packed_block_offsets(type, index);
    *block = (struct quant_block){0};
    if (format->is_mx)
        block->factors[0] = (uint16_t)(((const int8_t *)(panel + at.factors))[lane] + 128);
    for (size_t i = 0; !format->is_mx && i <= format->has_minimum; i++)
        block->factors[i] = ((const uint16_t *)(panel + at.factors))[i * PANEL + lane];
    for (size_t i = 0; i < packed_multiplier_rows(type); i++)
        block->multipliers[i] = ((const int8_t *)(panel + at.multipliers))[i * PANEL + lane];

    const uint32_t *lines = (const uint32_t *)(panel + at.codes) + lane;
    for (size_t g = 0; g < BLOCK_GROUPS; g++) {
        struct packed_field low = packed_low_field(format->bits, g);
        struct packed_field high = packed_high_field(format->bits, g);
        uint32_t group = read_field(lines, low);
        if (high.n_bits)
            group |= read_field(lines, high) << low.n_bits;
        memcpy(block->codes + g * GROUP_CODES, &group, sizeof group);
    }
}

ALWAYS_INLINE void write_quantised_row(enum dtype type, const char *row, size_t n_inputs,
                                       char *panel, size_t lane) {
    for (size_t b = 0; b < div_up(n_inputs, QUANT_BLOCK); b++) {
        struct quant_block block;
        quant_read_block(type, row, b, &block);
        write_block(type, &block, panel, b, lane);
    }
}

/* The first `n_lanes` of a panel, from rows that lie one after another. */
ALWAYS_INLINE void write_plain_panel(enum dtype type, const char *rows, size_t row_bytes,
                                     size_t n_lanes, char *panel) {
    size_t step = lane_bytes(type);
    for (size_t at = 0; at < row_bytes; at += step, panel += PANEL * step) {
        uint16_t halves[2 * PANEL] = {0};
        for (size_t lane = 0; lane < n_lanes; lane++) {
            char *to = (char *)halves + lane * step;
            if (at + step <= row_bytes)
                memcpy(to, rows + lane * row_bytes + at, step);
            else /* half of the last BF16 pair */
                memcpy(to, rows + lane * row_bytes + at, sizeof(uint16_t));
        }
        for (size_t i = 0; type == DTYPE_BF16 && i < COUNT_OF(halves); i++)
            halves[i] = bf16_flush(halves[i]);
        memcpy(panel, halves, PANEL * step);
    }
}

/* Takes the first `n_codes` of a block, and returns its scale as a panel has it. */
static float fold_fp8_sign(const char *block, size_t n_codes, uint8_t codes[FP8_BLOCK]) {
    float scale = fp8_block_scale(block);
    uint8_t sign = signbit(scale) ? FP8_SIGN : 0, has_nan = 0;
    memcpy(codes, fp8_block_codes(block), FP8_BLOCK);
    for (size_t i = 0; i < FP8_BLOCK; i++)
        codes[i] ^= sign;
    memset(codes + n_codes, 0, FP8_BLOCK - n_codes);
    for (size_t i = 0; i < FP8_BLOCK; i++)
        has_nan |= fp8_is_nan(codes[i]);
    return copysignf(scale, has_nan ? -1.0f : 1.0f);
}

static void write_fp8_panel(enum dtype type, const char *rows, size_t n_inputs, size_t n_lanes,
                            char *panel) {
    size_t row_bytes = dtype_row_bytes(type, n_inputs);
    struct packed_fp8_layout layout = packed_fp8_layout(type, PANEL * row_bytes);
    for (size_t b = 0; b < div_up(n_inputs, FP8_BLOCK); b++) {
        uint8_t codes[PANEL][FP8_BLOCK] = {0};
        float *scales = (float *)(panel + layout.first_scales + b * layout.scale_step);
        for (size_t lane = 0; lane < n_lanes; lane++)
            scales[lane] =
                fold_fp8_sign(rows + lane * row_bytes + b * FP8_BLOCK_BYTES,
                              min_size(FP8_BLOCK, n_inputs - b * FP8_BLOCK), codes[lane]);
        write_plain_panel(DTYPE_FP8, (const char *)codes, FP8_BLOCK, PANEL,
                          panel + b * layout.code_step);
    }
}

ALWAYS_INLINE void write_panel(enum dtype type, const char *rows, size_t n_inputs, size_t n_lanes,
                               char *panel) {
    size_t row_bytes = dtype_row_bytes(type, n_inputs);
    if (DTYPE_HAS_INTEGER_DOT(type))
        for (size_t lane = 0; lane < n_lanes; lane++)
            write_quantised_row(type, rows + lane * row_bytes, n_inputs, panel, lane);
    else if (dtype_is_fp8(type))
        write_fp8_panel(type, rows, n_inputs, n_lanes, panel);
    else if (n_lanes == PANEL)
        write_plain_panel(type, rows, row_bytes, PANEL, panel);
    else if (n_lanes > 0)
        write_plain_panel(type, rows, row_bytes, n_lanes, panel);
}

void packed_write(const struct tensor *weight, size_t first_row, size_t n_rows, const void *rows) {
    size_t panel_bytes = packed_panel_bytes(weight), n_inputs = weight->shape[1];
    size_t row_bytes = dtype_row_bytes(weight->type, n_inputs);
    for (size_t row = 0; row < round_up(n_rows, PANEL_PADDING); row += PANEL) {
        char *panel = (char *)weight->data + (first_row + row) / PANEL * panel_bytes;
        size_t n_lanes = min_size(PANEL, n_rows - min_size(n_rows, row));
        if (n_lanes < PANEL || n_inputs % QUANT_BLOCK)
            memset(panel, 0, panel_bytes);
        const char *source = (const char *)rows + min_size(n_rows, row) * row_bytes;
        switch (weight->type) { /* a copy of the loops for each type, to load at memory speed */
#define WRITE_PANEL(type)                                                                          \
    case type:                                                                                     \
        write_panel(type, source, n_inputs, n_lanes, panel);                                       \
        break;
            EACH_WEIGHT_TYPE(WRITE_PANEL)
        default:
            break;
        }
    }
}

static void read_fp8_row(enum dtype type, const char *panel, size_t n_inputs, size_t lane,
                         float *values) {
    struct packed_fp8_layout layout =
        packed_fp8_layout(type, PANEL * dtype_row_bytes(type, n_inputs));
    for (size_t k = 0; k < n_inputs; k++) {
        size_t b = k / FP8_BLOCK, pair = k % FP8_BLOCK / 2;
        const uint8_t *codes = (const uint8_t *)panel + b * layout.code_step;
        const float *scales = (const float *)(panel + layout.first_scales + b * layout.scale_step);
        values[k] = fp8_to_f32(codes[(pair * PANEL + lane) * 2 + k % 2]) * fabsf(scales[lane]);
    }
}

static void read_row(const struct tensor *weight, size_t row, float *values) {
    enum dtype type = weight->type;
    const char *panel = (const char *)weight->data + row / PANEL * packed_panel_bytes(weight);
    size_t lane = row % PANEL, step = lane_bytes(type);
    if (dtype_is_fp8(type)) {
        read_fp8_row(type, panel, weight->shape[1], lane, values);
        return;
    }
    for (size_t at = 0; at < weight->shape[1]; at += QUANT_BLOCK) {
        size_t n_values = min_size(QUANT_BLOCK, weight->shape[1] - at);
        if (DTYPE_HAS_INTEGER_DOT(type)) {
            struct quant_block block;
            read_block(type, panel, at / QUANT_BLOCK, lane, &block);
            quant_decode_block(type, &block, n_values, values + at);
            continue;
        }
        uint16_t stored[2 * QUANT_BLOCK];
        const char *lanes = panel + PANEL * dtype_row_bytes(type, at) + lane * step;
        for (size_t i = 0; i < dtype_row_bytes(type, QUANT_BLOCK); i += step)
            memcpy((char *)stored + i, lanes + i * PANEL, step);
        convert_to_f32(type, stored, n_values, values + at);
    }
}

void packed_embed(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    for (size_t row = first; row < end; row++)
        read_row(&op->in[1], tensor_index(&op->in[0], row), tensor_floats(&op->out[0], row));
}
