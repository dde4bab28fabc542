#include "backends/cuda/module/pack.h"

ALWAYS_INLINE void put_field(enum dtype type, uint32_t *chunk, unsigned lane, struct field field,
                             uint32_t codes) {
    chunk[code_index(type, lane, field.word)] |= (codes & field.mask) << field.shift;
}

ALWAYS_INLINE void pack_block(enum dtype type, const struct quant_block *block, unsigned index,
                              unsigned output, uint32_t *chunk) {
    const struct quant_format *format = &quant_formats[type];
    unsigned quad = output % QUADS, upper = output / QUADS;
    for (unsigned run = 0; run < QUANT_BLOCK / 4; run++) {
        unsigned lane = 4 * quad + run % 4, reg = upper + run / 4 * 2;
        uint32_t codes;
        memcpy(&codes, block->codes + 4 * run, sizeof codes);
        put_field(type, chunk, lane, low_field(type, index, reg), codes);
        if (has_high_field(type))
            put_field(type, chunk, lane, high_field(type, index, reg), codes >> low_bits(type));
    }
    for (unsigned which = 0; which <= format->has_minimum; which++)
        chunk[scale_index(type, quad, factor_word(type, index, which))] |=
            (uint32_t)block->factors[which] << 16 * upper;
    for (unsigned which = 0; format->is_k && which < 2; which++)
        chunk[scale_index(type, quad, index)] |= (uint32_t)(uint8_t)block->multipliers[which]
                                                 << (16 * upper + 8 * which);
}

static void pack_fp8_scales(const char *block, unsigned n, unsigned output, float *chunk) {
    bool has_nan = false;
    for (unsigned i = 0; i < n; i++)
        has_nan |= fp8_is_nan(fp8_block_codes(block)[i]);
    chunk[scale_index(DTYPE_FP8, output % QUADS, output / QUADS)] =
        has_nan ? NAN : fp8_block_scale(block);
    chunk[scale_index(DTYPE_FP8, output % QUADS, 2 + output / QUADS)] = fp8_block_scale(block);
}

/* The n weights of a row from `first` on. */
ALWAYS_INLINE void pack_chunk(enum dtype type, const char *row, size_t first, unsigned n,
                              unsigned output, void *chunk) {
    if (family_of(type) == FAMILY_INTEGER) {
        for (unsigned index = 0; index * QUANT_BLOCK < n; index++) {
            struct quant_block block;
            quant_read_block(type, row, first / QUANT_BLOCK + index, &block);
            pack_block(type, &block, index, output, chunk);
        }
        return;
    }
    size_t size = weight_bits(type) / 8;
    const char *values = row + dtype_row_bytes(type, first);
    if (dtype_is_fp8(type)) {
        pack_fp8_scales(values, n, output, chunk);
        values = (const char *)fp8_block_codes(values);
    }
    for (unsigned i = 0; i < n; i++) {
        void *to =
            memcpy((char *)chunk + float_weight_offset(type, output, i), values + i * size, size);
        if (type == DTYPE_BF16)
            *(uint16_t *)to = bf16_flush(*(uint16_t *)to);
    }
}

void pack_panel(const struct tensor *weight, const void *rows, size_t n_rows, void *panel) {
    size_t n_inputs = weight->shape[1], row_bytes = dtype_row_bytes(weight->type, n_inputs);
    for (size_t first = 0; first < n_inputs; first += CHUNK) {
        void *chunk = (char *)panel + first / CHUNK * weight_chunk_bytes(weight->type);
        unsigned n = (unsigned)min_size(CHUNK, n_inputs - first);
        for (unsigned output = 0; output < n_rows; output++) {
            const char *row = (const char *)rows + output * row_bytes;
#define X(known)                                                                                   \
    if (weight->type == (known))                                                                   \
        pack_chunk(known, row, first, n, output, chunk);
            EACH_WEIGHT_TYPE(X)
#undef X
        }
    }
}
