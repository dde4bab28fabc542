#include "model/origin.h"

#include "ops/convert.h"
#include "ops/fp8.h"
#include "ops/quant.h"

static bool has_type(const struct stored_tensor *tensor, const char *name) {
    return strcmp(tensor->type_name, name) == 0;
}

bool origin_needs_scales(const struct stored_tensor *values) {
    return has_type(values, "F8_E4M3") || has_type(values, "U8") || has_type(values, "I8");
}

static void append_shape(struct buf *text, const size_t *shape, size_t n_dims) {
    for (size_t i = 0; i < n_dims; i++)
        buf_printf(text, "%s%zu", i ? ", " : "", shape[i]);
}

/* The format's reader has checked the size only for the types that it knows. */
static isotile_status check_shape(const struct stored_tensor *stored, const size_t *shape,
                                  size_t n_dims, size_t value_bytes, isotile_error *err) {
    if (stored->n_dims == n_dims && memcmp(stored->shape, shape, n_dims * sizeof *shape) == 0) {
        size_t n_bytes = value_bytes;
        for (size_t i = 0; i < n_dims; i++)
            n_bytes = checked_mul(n_bytes, shape[i], &n_bytes) ? n_bytes : SIZE_MAX;
        if (stored->is_supported || n_bytes == stored->n_bytes)
            return ISOTILE_OK;
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s is damaged: the tensor %s has another size than its shape needs; "
                         "download it again",
                         stored->file->path, stored->name);
    }
    struct buf text = {0};
    append_shape(&text, stored->shape, stored->n_dims);
    buf_puts(&text, "], but the model's configuration calls for [");
    append_shape(&text, shape, n_dims);
    error_write(err, ISOTILE_ERR_FORMAT,
                "%s: the tensor %s has the shape [%s]; the two do not belong together",
                stored->file->path, stored->name, text.failed ? "?" : text.data);
    buf_free(&text);
    return ISOTILE_ERR_FORMAT;
}

static isotile_status refuse_type(const struct stored_tensor *stored, const char *wanted,
                                  isotile_error *err) {
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "%s: the tensor %s has the type %s, which is not supported; use a model %s",
                     stored->file->path, stored->name, stored->type_name, wanted);
}

/* A scale of one byte is a power of two. */
static size_t scale_bytes(const struct stored_tensor *scales) {
    if (has_type(scales, "F8_E8M0") || has_type(scales, "U8"))
        return 1;
    return scales->is_supported && scales->type <= DTYPE_BF16 ? dtype_row_bytes(scales->type, 1)
                                                              : 0;
}

static isotile_status open_scaled(struct origin *origin, const size_t *shape, size_t n_dims,
                                  const size_t fp8_block[2], isotile_error *err) {
    const struct stored_tensor *values = origin->values, *scales = origin->scales;
    size_t own[STORED_MAX_DIMS], n_own = n_dims;
    memcpy(own, shape, n_dims * sizeof *shape);
    if (has_type(values, "F8_E4M3")) {
        origin->coding = ORIGIN_FP8;
        for (size_t i = 0; i < 2; i++)
            origin->block[i] = fp8_block[i] ? fp8_block[i] : FP8_BLOCK;
        bool fits = origin->block[1] % FP8_BLOCK == 0 || origin->block[1] >= origin->length;
        origin->type = fits ? DTYPE_FP8 : DTYPE_F32;
    } else {
        origin->coding = ORIGIN_FP4;
        origin->type = DTYPE_MXFP4;
        origin->block[0] = 1;
        origin->block[1] = QUANT_BLOCK;
        own[n_dims - 1] = round_up(origin->length, QUANT_BLOCK) / 2;
        if (values->n_dims > n_dims) {
            own[n_dims - 1] /= QUANT_BLOCK / 2;
            own[n_own++] = QUANT_BLOCK / 2;
        }
    }
    TRY(check_shape(values, own, n_own, 1, err));
    if (scale_bytes(scales) == 0 || (origin->coding == ORIGIN_FP4 && scale_bytes(scales) > 1))
        return refuse_type(scales, "whose scales are E8M0, or for FP8 also F32 or BF16", err);
    own[n_dims - 2] = div_up(origin->n_rows, origin->block[0]);
    own[n_dims - 1] = div_up(origin->length, origin->block[1]);
    return check_shape(scales, own, n_dims, scale_bytes(scales), err);
}

isotile_status origin_open(struct origin *origin, const struct stored_tensor *values,
                           const struct stored_tensor *scales, const size_t *shape, size_t n_dims,
                           const size_t fp8_block[2], isotile_error *err) {
    *origin = (struct origin){
        values,           scales, ORIGIN_PLAIN, values->type, n_dims > 1 ? shape[n_dims - 2] : 1,
        shape[n_dims - 1]};
    if (scales && n_dims > 1)
        return open_scaled(origin, shape, n_dims, fp8_block, err);
    if (has_type(values, "I64") || has_type(values, "I32")) {
        origin->coding = ORIGIN_INTEGERS;
        origin->type = DTYPE_F32;
    } else if (!values->is_supported || values->type >= N_WEIGHT_TYPES) {
        return refuse_type(
            values,
            "in F32, F16, BF16, block FP8, MXFP4, Q8_0, Q6_K, Q5_K_M, Q4_K_M, Q3_K_M, "
            "Q2_K, IQ4_XS, IQ4_NL, Q5_0, Q5_1, Q4_0 or Q4_1",
            err);
    }
    return check_shape(values, shape, n_dims, sizeof(int64_t), err);
}

/* ---- Reading ---- */

static float read_scale(const struct stored_tensor *scales, const uint8_t *row, size_t index) {
    float scale;
    if (scale_bytes(scales) == 1)
        return row[index] == 255 ? NAN : ldexpf(1, row[index] - 127);
    if (scales->type == DTYPE_BF16) /* a weight of that type would be flushed */
        return bf16_to_f32(((const uint16_t *)row)[index]);
    convert_to_f32(scales->type, row + index * scale_bytes(scales), 1, &scale);
    return scale;
}

static void assemble_fp8(const struct origin *origin, const uint8_t *codes, const uint8_t *scales,
                         char *row) {
    for (size_t i = 0; origin->type == DTYPE_F32 && i < origin->length; i++)
        ((float *)row)[i] =
            fp8_to_f32(codes[i]) * read_scale(origin->scales, scales, i / origin->block[1]);
    for (size_t at = 0; origin->type == DTYPE_FP8 && at < origin->length; at += FP8_BLOCK) {
        float scale = read_scale(origin->scales, scales, at / origin->block[1]);
        char *block = memset(row + dtype_row_bytes(DTYPE_FP8, at), 0, sizeof scale + FP8_BLOCK);
        memcpy(block, &scale, sizeof scale);
        memcpy(block + sizeof scale, codes + at, min_size(FP8_BLOCK, origin->length - at));
    }
}

/* A checkpoint has neighbours in a byte, and GGUF has codes i and i + 16. */
static void assemble_fp4(const struct origin *origin, const uint8_t *codes, const uint8_t *scales,
                         uint8_t *row) {
    for (size_t b = 0; b < div_up(origin->length, QUANT_BLOCK); b++, codes += QUANT_BLOCK / 2) {
        *row++ = scales[b];
        for (size_t i = 0; i < QUANT_BLOCK / 4; i++) {
            int low = codes[i], high = codes[QUANT_BLOCK / 4 + i];
            *row++ = (uint8_t)((low & 15) | (high & 15) << 4);
            *row++ = (uint8_t)(low >> 4 | (high & 0xf0));
        }
    }
}

static size_t scale_row(const struct origin *origin, size_t row) {
    return row / origin->n_rows * div_up(origin->n_rows, origin->block[0]) +
           row % origin->n_rows / origin->block[0];
}

static isotile_status read_scaled(const struct origin *origin, size_t first_row, size_t n_rows,
                                  struct buf *scratch, char *rows, isotile_error *err) {
    const struct stored_tensor *values = origin->values, *scales = origin->scales;
    size_t code_bytes =
        origin->coding == ORIGIN_FP8 ? origin->length : round_up(origin->length, QUANT_BLOCK) / 2;
    size_t row_bytes = div_up(origin->length, origin->block[1]) * scale_bytes(scales);
    size_t first = scale_row(origin, first_row);
    size_t n_bytes = (scale_row(origin, first_row + n_rows - 1) + 1 - first) * row_bytes;
    uint8_t *factors = buf_extend(scratch, n_bytes + n_rows * code_bytes);
    if (!factors)
        return error_no_memory(err);
    const uint8_t *codes = factors + n_bytes;
    TRY(file_read_at(scales->file, scales->offset + first * row_bytes, factors, n_bytes, err));
    TRY(file_read_at(values->file, values->offset + first_row * code_bytes, factors + n_bytes,
                     n_rows * code_bytes, err));
    for (size_t i = 0; i < n_rows; i++, codes += code_bytes) {
        const uint8_t *own = factors + (scale_row(origin, first_row + i) - first) * row_bytes;
        char *row = rows + i * dtype_row_bytes(origin->type, origin->length);
        if (origin->coding == ORIGIN_FP8)
            assemble_fp8(origin, codes, own, row);
        else
            assemble_fp4(origin, codes, own, (uint8_t *)row);
    }
    return ISOTILE_OK;
}

static isotile_status read_integers(const struct origin *origin, size_t first, size_t n,
                                    struct buf *scratch, float *floats, isotile_error *err) {
    const struct stored_tensor *values = origin->values;
    size_t size = has_type(values, "I64") ? sizeof(int64_t) : sizeof(int32_t);
    void *raw = buf_extend(scratch, n * size);
    if (!raw)
        return error_no_memory(err);
    TRY(file_read_at(values->file, values->offset + first * size, raw, n * size, err));
    for (size_t i = 0; i < n; i++)
        floats[i] = (float)(size == sizeof(int64_t) ? ((int64_t *)raw)[i] : ((int32_t *)raw)[i]);
    return ISOTILE_OK;
}

isotile_status origin_read(const struct origin *origin, size_t first_row, size_t n_rows,
                           struct buf *scratch, void *rows, isotile_error *err) {
    size_t n = origin->length, row_bytes = dtype_row_bytes(origin->type, n);
    buf_truncate(scratch, 0);
    if (origin->coding == ORIGIN_PLAIN)
        return file_read_at(origin->values->file, origin->values->offset + first_row * row_bytes,
                            rows, n_rows * row_bytes, err);
    if (origin->coding == ORIGIN_INTEGERS)
        return read_integers(origin, first_row * n, n_rows * n, scratch, rows, err);
    return read_scaled(origin, first_row, n_rows, scratch, rows, err);
}
