/* Moves runs of elements between strided views and arrays of floats. */
#include "opapi/kernels/names.h"
#include "opapi/kernels/widen.h"
#include "ops/half.h"

enum {
    BATCH = 4 * VEC_LANES /* strided elements are collected in batches and converted together */
};

ALWAYS_INLINE void read_floats(aclDataType type, const char *data, int64_t index, int64_t stride,
                               size_t n, float *to) {
    size_t size = float_bytes(type), step = (size_t)stride * size;
    const char *from = data + (size_t)index * size;
    if (stride == 1 && n >= VEC_LANES) {
        widen_run(type, from, n, to);
        return;
    }
    for (size_t first = 0; first < n; first += BATCH) {
        size_t count = min_size(BATCH, n - first);
        char raw[BATCH * sizeof(float)];
        memset(raw, 0, VEC_LANES * size);
        for (size_t i = 0; i < count; i++)
            memcpy(raw + i * size, from + (first + i) * step, size);
        if (count >= VEC_LANES) {
            widen_run(type, raw, count, to + first);
        } else {
            float lanes[VEC_LANES];
            widen_lanes(type, raw, lanes);
            memcpy(to + first, lanes, count * sizeof *to);
        }
    }
}

void heavy_read(const struct grid *from, int64_t index, int64_t stride, size_t n, float *to) {
    const char *data = from->data;
    switch (from->type) {
    case ACL_FLOAT16:
        read_floats(ACL_FLOAT16, data, index, stride, n, to);
        break;
    case ACL_BF16:
        read_floats(ACL_BF16, data, index, stride, n, to);
        break;
    case ACL_INT8:
        for (; stride == 1 && n >= VEC_LANES; n -= VEC_LANES, index += VEC_LANES, to += VEC_LANES)
            vec_store(to, vec_from_i32(vec_load_i8(data + index)));
        for (size_t i = 0; i < n; i++, index += stride)
            to[i] = (float)(int8_t)data[index];
        break;
    case ACL_INT4:
        for (size_t i = 0; i < n; i++, index += stride) {
            int nibble = (uint8_t)data[index >> 1] >> (index & 1) * 4 & 15;
            to[i] = (float)((nibble ^ 8) - 8);
        }
        break;
    default:
        read_floats(ACL_FLOAT, data, index, stride, n, to);
    }
}

ALWAYS_INLINE void narrow_lanes(aclDataType type, const float *from, char *to) {
    if (type == ACL_FLOAT16) {
        vec_store_f16(to, vec_load(from));
    } else if (type == ACL_FLOAT) {
        memcpy(to, from, VEC_LANES * sizeof *from);
    } else {
        uint16_t halves[VEC_LANES];
        for (size_t i = 0; i < VEC_LANES; i++)
            halves[i] = bf16_from_f32(from[i]);
        memcpy(to, halves, sizeof halves);
    }
}

ALWAYS_INLINE void write_floats(aclDataType type, char *data, int64_t index, int64_t stride,
                                size_t n, const float *from) {
    size_t size = float_bytes(type), step = (size_t)stride * size, first = 0;
    char *to = data + (size_t)index * size;
    for (; stride == 1 && first + VEC_LANES <= n; first += VEC_LANES)
        narrow_lanes(type, from + first, to + first * size);
    for (; first < n; first += VEC_LANES) {
        size_t count = min_size(VEC_LANES, n - first);
        float lanes[VEC_LANES];
        char raw[sizeof lanes];
        vec_store(lanes, vec_load_up_to(from + first, count));
        narrow_lanes(type, lanes, raw);
        for (size_t i = 0; i < count; i++)
            memcpy(to + (first + i) * step, raw + i * size, size);
    }
}

void heavy_write(const struct grid *to, int64_t index, int64_t stride, size_t n,
                 const float *from) {
    if (to->type == ACL_FLOAT16)
        write_floats(ACL_FLOAT16, to->data, index, stride, n, from);
    else if (to->type == ACL_BF16)
        write_floats(ACL_BF16, to->data, index, stride, n, from);
    else
        write_floats(ACL_FLOAT, to->data, index, stride, n, from);
}

void heavy_round_to_half(float *values, size_t n) {
    for (size_t i = 0; i < n; i += VEC_LANES) {
        uint16_t halves[VEC_LANES];
        vec_store_f16(halves, vec_load_up_to(values + i, n - i));
        vec_store_up_to(values + i, vec_load_f16(halves), n - i);
    }
}
