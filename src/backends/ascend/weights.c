#include "backends/ascend/weights.h"

#include "ops/convert.h"
#include "ops/fp8.h"
#include "ops/quant.h"

static aclDataType stored_type(const struct tensor *weight) {
    const struct quant_format *format = &quant_formats[weight->type];
    size_t n_inputs = weight->shape[1];
    if (!dtype_is_quantised(weight->type))
        return weight->type == DTYPE_F32    ? ACL_FLOAT
               : weight->type == DTYPE_BF16 ? ACL_BF16
                                            : ACL_FLOAT16;
    if (dtype_is_fp8(weight->type) || format->has_minimum || format->is_k ||
        n_inputs % QUANT_BLOCK || n_inputs == QUANT_BLOCK)
        return ACL_FLOAT16;
    return format->bits == 4 && !format->levels ? ACL_INT4 : ACL_INT8;
}

struct weight_views weight_views_of(const struct tensor *weight) {
    size_t n_outputs = weight->shape[0], n_inputs = weight->shape[1];
    aclDataType type = stored_type(weight);
    struct weight_views views = {
        view_at(weight->data, type, DIMS(n_outputs, n_inputs)),
        .n_bytes = round_up(n_outputs * n_inputs * acl_type_bits(type) / 8, CACHE_LINE)};
    if (type != ACL_INT4 && type != ACL_INT8)
        return views;
    views.scales = view_at(weight->data, ACL_FLOAT16, DIMS(n_outputs, n_inputs / QUANT_BLOCK));
    views.scales.address += views.n_bytes;
    views.n_bytes += n_outputs * (n_inputs / QUANT_BLOCK) * sizeof(uint16_t);
    return views;
}

static void write_block(enum dtype from, const struct quant_block *block, size_t n_values,
                        aclDataType to, uint8_t *out) {
    int zero = quant_formats[from].zero_point;
    float values[QUANT_BLOCK];
    if (to == ACL_FLOAT16)
        quant_decode_block(from, block, n_values, values);
    for (size_t i = 0; i < n_values; i++) {
        if (to == ACL_FLOAT16)
            ((uint16_t *)out)[i] = f16_from_f32(values[i]);
        else if (to == ACL_INT8)
            out[i] = (uint8_t)quant_integer(from, block->codes[i]);
        else if (i % 2)
            out[i / 2] = (uint8_t)(((block->codes[i - 1] - zero) & 15) |
                                   ((block->codes[i] - zero) & 15) << 4);
    }
}

static void widen_fp8(const char *block, size_t n_values, uint16_t *halves) {
    for (size_t first = 0; first < n_values; first += FP8_BLOCK, block += FP8_BLOCK_BYTES) {
        float values[FP8_BLOCK];
        size_t n = min_size(FP8_BLOCK, n_values - first);
        convert_to_f32(DTYPE_FP8, block, n, values);
        convert_from_f32(DTYPE_F16, values, n, halves + first);
    }
}

void weight_convert(const struct tensor *weight, const void *rows, size_t n_rows, void *values,
                    uint16_t *scales) {
    size_t n_inputs = weight->shape[1], row_bytes = dtype_row_bytes(weight->type, n_inputs);
    aclDataType type = stored_type(weight);
    for (size_t row = 0; row < n_rows; row++) {
        if (dtype_is_fp8(weight->type)) {
            widen_fp8((const char *)rows + row * row_bytes, n_inputs,
                      (uint16_t *)values + row * n_inputs);
            continue;
        }
        for (size_t first = 0; first < n_inputs; first += QUANT_BLOCK) {
            struct quant_block block;
            quant_read_block(weight->type, (const char *)rows + row * row_bytes,
                             first / QUANT_BLOCK, &block);
            write_block(weight->type, &block, min_size(QUANT_BLOCK, n_inputs - first), type,
                        (uint8_t *)values + (row * n_inputs + first) * acl_type_bits(type) / 8);
            if (type != ACL_FLOAT16)
                *scales++ = f16_from_f32(quant_scale(weight->type, &block, 0));
        }
    }
}
