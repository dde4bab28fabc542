/* The typed runs of view.h. Only contiguous arrays are converted; a strided run is packed first. */
#include "opapi/view.h"
#include "opapi/wide.h"
#include "ops/half.h"

#include <assert.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum {
    BLOCK = 512
};

/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define DEFINE_MOVE(name, T)                                                                       \
    WIDE_FUNCTION(name, (T * to, int64_t to_stride, const T *from, int64_t from_stride, size_t n), \
                  (to, to_stride, from, from_stride, n)) {                                         \
        T first = *from;                                                                           \
        if (to_stride == 1 && from_stride == 0)                                                    \
            EACH_ELEMENT (i, n)                                                                    \
                to[i] = first;                                                                     \
        else                                                                                       \
            for (int64_t i = 0; i < (int64_t)n; i++)                                               \
                to[i * to_stride] = from[i * from_stride];                                         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

typedef uint16_t __attribute__((may_alias)) any_16;
typedef uint32_t __attribute__((may_alias)) any_32;
typedef uint64_t __attribute__((may_alias)) any_64;

DEFINE_MOVE(move_8, uint8_t)
DEFINE_MOVE(move_16, any_16)
DEFINE_MOVE(move_32, any_32)
DEFINE_MOVE(move_64, any_64)

static void move(size_t bytes, void *to, int64_t to_stride, const void *from, int64_t from_stride,
                 size_t n) {
    if (to_stride == 1 && from_stride == 1)
        memmove(to, from, n * bytes);
    else if (bytes == 1)
        move_8(to, to_stride, from, from_stride, n);
    else if (bytes == 2)
        move_16(to, to_stride, from, from_stride, n);
    else if (bytes == 4)
        move_32(to, to_stride, from, from_stride, n);
    else
        move_64(to, to_stride, from, from_stride, n);
}

/* C leaves a real that is out of an integer's range undefined. */
ALWAYS_INLINE int32_t i32_of_f32(float x) {
    int32_t whole = (int32_t)(x > -0x1p31f && x < 0x1p31f ? x : 0.0f);
    return x >= 0x1p31f ? INT32_MAX : x <= -0x1p31f ? INT32_MIN : whole;
}

ALWAYS_INLINE int32_t i32_of_f64(double x) {
    return x >= 0x1p31 ? INT32_MAX : x <= -0x1p31 ? INT32_MIN : x == x ? (int32_t)x : 0;
}

ALWAYS_INLINE int64_t i64_of_f64(double x) {
    return x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : x == x ? (int64_t)x : 0;
}

#define TO_I32(x)                                                                                  \
    _Generic((x), float                                                                            \
             : i32_of_f32((float)(x)), double                                                      \
             : i32_of_f64((double)(x)), default                                                    \
             : (int32_t)(x))
#define TO_I64(x)                                                                                  \
    _Generic((x), float                                                                            \
             : i64_of_f64((double)(x)), double                                                     \
             : i64_of_f64((double)(x)), default                                                    \
             : (int64_t)(x))
#define AS_IS(x) (x)
#define IS_SET(x) ((x) != 0)

/* Each row: the type, its C type, how it is read as a number and how a number is made one. */
#define STORED_TYPES(ROW, ...)                                                                     \
    ROW(FLOAT, float, AS_IS, AS_IS, __VA_ARGS__)                                                   \
    ROW(DOUBLE, double, AS_IS, AS_IS, __VA_ARGS__)                                                 \
    ROW(FLOAT16, uint16_t, f16_to_f32, f16_from_f32, __VA_ARGS__)                                  \
    ROW(BF16, uint16_t, bf16_to_f32, bf16_from_f32, __VA_ARGS__)                                   \
    ROW(BOOL, uint8_t, IS_SET, IS_SET, __VA_ARGS__)                                                \
    ROW(INT8, int8_t, AS_IS, TO_I32, __VA_ARGS__)                                                  \
    ROW(UINT8, uint8_t, AS_IS, TO_I32, __VA_ARGS__)                                                \
    ROW(INT16, int16_t, AS_IS, TO_I32, __VA_ARGS__)                                                \
    ROW(UINT16, uint16_t, AS_IS, TO_I32, __VA_ARGS__)                                              \
    ROW(INT32, int32_t, AS_IS, TO_I32, __VA_ARGS__)                                                \
    ROW(UINT32, uint32_t, AS_IS, TO_I64, __VA_ARGS__)                                              \
    ROW(INT64, int64_t, AS_IS, TO_I64, __VA_ARGS__)                                                \
    ROW(UINT64, uint64_t, AS_IS, TO_I64, __VA_ARGS__)

#define DECODE_CASE(name, Stored, read, make, Number, to_number)                                   \
    case ACL_##name:                                                                               \
        EACH_ELEMENT (i, n)                                                                        \
            ((Number *)to)[i] = (Number)to_number(read(((const Stored *)from)[i]));                \
        break;

#define ENCODE_CASE(name, Stored, read, make, Number, to_number)                                   \
    case ACL_##name:                                                                               \
        EACH_ELEMENT (i, n)                                                                        \
            ((Stored *)to)[i] = (Stored)make(((const Number *)from)[i]);                           \
        break;

#define DEFINE_CONVERSION(name, CASE, Number, to_number)                                           \
    WIDE_FUNCTION(name, (aclDataType stored, void *to, const void *from, size_t n),                \
                  (stored, to, from, n)) {                                                         \
        switch (stored) {                                                                          \
            STORED_TYPES(CASE, Number, to_number)                                                  \
        default:                                                                                   \
            assert(false);                                                                         \
        }                                                                                          \
    }

/* NOLINTBEGIN(bugprone-branch-clone): it does not look inside simd loops */
DEFINE_CONVERSION(decode_f32, DECODE_CASE, float, AS_IS)
DEFINE_CONVERSION(decode_f64, DECODE_CASE, double, AS_IS)
DEFINE_CONVERSION(decode_i32, DECODE_CASE, int32_t, TO_I32)
DEFINE_CONVERSION(decode_i64, DECODE_CASE, int64_t, TO_I64)
DEFINE_CONVERSION(encode_f32, ENCODE_CASE, float, AS_IS)
DEFINE_CONVERSION(encode_f64, ENCODE_CASE, double, AS_IS)
DEFINE_CONVERSION(encode_i32, ENCODE_CASE, int32_t, AS_IS)
DEFINE_CONVERSION(encode_i64, ENCODE_CASE, int64_t, AS_IS)
/* NOLINTEND(bugprone-branch-clone) */

static const struct {
    void (*decode)(aclDataType stored, void *to, const void *from, size_t n);
    void (*encode)(aclDataType stored, void *to, const void *from, size_t n);
} conversions[TYPE_LIMIT] = {
    [ACL_FLOAT] = {decode_f32, encode_f32},
    [ACL_DOUBLE] = {decode_f64, encode_f64},
    [ACL_INT32] = {decode_i32, encode_i32},
    [ACL_INT64] = {decode_i64, encode_i64},
};

/* No compiler finds F16C by itself. */
#if defined(__x86_64__)
WIDE_TARGET static void widen_halves(float *to, const uint16_t *from, size_t n) {
    size_t i = 0;
    for (; i + 8 <= n; i += 8)
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + i))));
    for (; i < n; i++)
        to[i] = _cvtsh_ss(from[i]);
}

WIDE_TARGET static void narrow_halves(uint16_t *to, const float *from, size_t n) {
    size_t i = 0;
    for (; i + 8 <= n; i += 8)
        _mm_storeu_si128((void *)(to + i), _mm256_cvtps_ph(_mm256_loadu_ps(from + i), 0));
    for (; i < n; i++)
        to[i] = _cvtss_sh(from[i], 0);
}
#endif

static void decode(aclDataType stored, aclDataType type, void *to, const void *from, size_t n) {
#if defined(__x86_64__)
    if (stored == ACL_FLOAT16 && type == ACL_FLOAT && WIDE_IS_USABLE) {
        widen_halves(to, from, n);
        return;
    }
#endif
    conversions[type].decode(stored, to, from, n);
}

static void encode(aclDataType stored, aclDataType type, void *to, const void *from, size_t n) {
#if defined(__x86_64__)
    if (stored == ACL_FLOAT16 && type == ACL_FLOAT && WIDE_IS_USABLE) {
        narrow_halves(to, from, n);
        return;
    }
#endif
    conversions[type].encode(stored, to, from, n);
}

static void unpack_nibbles(int8_t *to, const uint8_t *from, int64_t at, int64_t stride, size_t n) {
    for (size_t i = 0; i < n; i++, at += stride)
        to[i] = (int8_t)(((from[at / 2] >> at % 2 * 4 & 15) ^ 8) - 8);
}

void view_load(const struct view *view, int64_t at, int64_t stride, size_t n, aclDataType type,
               void *to) {
    if (!n)
        return;
    if (view->type == type) {
        move(type_bytes(type), to, 1, view_address(view, at), stride, n);
        return;
    }
    if (stride == 0 && n > 1) {
        view_load(view, at, 1, 1, type, to);
        move(type_bytes(type), to, 1, to, 0, n);
        return;
    }
    bool is_nibbles = view->type == ACL_INT4;
    if (stride == 1 && !is_nibbles) {
        decode(view->type, type, to, view_address(view, at), n);
        return;
    }
    uint64_t packed[BLOCK];
    for (size_t i = 0; i < n; i += BLOCK, at += BLOCK * stride) {
        size_t count = min_size(BLOCK, n - i);
        if (is_nibbles)
            unpack_nibbles((int8_t *)packed, view->data, view->offset + at, stride, count);
        else
            move(type_bytes(view->type), packed, 1, view_address(view, at), stride, count);
        decode(is_nibbles ? ACL_INT8 : view->type, type, (char *)to + i * type_bytes(type), packed,
               count);
    }
}

void view_store(const struct view *view, int64_t at, int64_t stride, size_t n, aclDataType type,
                const void *from) {
    if (!n)
        return;
    if (view->type == type) {
        move(type_bytes(type), view_address(view, at), stride, from, 1, n);
        return;
    }
    if (stride == 1) {
        encode(view->type, type, view_address(view, at), from, n);
        return;
    }
    uint64_t packed[BLOCK];
    for (size_t i = 0; i < n; i += BLOCK, at += BLOCK * stride) {
        size_t count = min_size(BLOCK, n - i);
        encode(view->type, type, packed, (const char *)from + i * type_bytes(type), count);
        move(type_bytes(view->type), view_address(view, at), stride, packed, 1, count);
    }
}
