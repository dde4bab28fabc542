/* element: one element of an array of F32, F16, I32, I16 or I8, as the array operators see it. */
#pragma once

#include "base/dtype.h"
#include "ops/half.h"

#include <math.h>

ALWAYS_INLINE bool element_is_float(enum dtype type) {
    return type == DTYPE_F32 || type == DTYPE_F16;
}

ALWAYS_INLINE size_t element_bytes(enum dtype type) {
    return type == DTYPE_I8 ? 1 : type == DTYPE_F16 || type == DTYPE_I16 ? 2 : 4;
}

ALWAYS_INLINE enum dtype element_sum_type(enum dtype type) {
    return element_is_float(type) ? DTYPE_F32 : DTYPE_I32;
}

ALWAYS_INLINE void *element_at(enum dtype type, const void *array, size_t i) {
    return (char *)array + i * element_bytes(type);
}

/* The stored bits, with the sign extended. */
ALWAYS_INLINE int32_t element_bits(enum dtype type, const void *array, size_t i) {
    if (element_bytes(type) == 1)
        return ((const int8_t *)array)[i];
    if (element_bytes(type) == 2)
        return ((const int16_t *)array)[i];
    int32_t bits;
    memcpy(&bits, element_at(type, array, i), sizeof bits);
    return bits;
}

ALWAYS_INLINE void element_set_bits(enum dtype type, void *array, size_t i, int32_t bits) {
    if (element_bytes(type) == 2)
        ((int16_t *)array)[i] = (int16_t)bits;
    else
        memcpy(element_at(type, array, i), &bits, sizeof bits);
}

/* What a negative element's bits are XORed with to make its key. */
ALWAYS_INLINE int32_t element_key_flip(enum dtype type) {
    return type == DTYPE_F32 ? INT32_MAX : type == DTYPE_F16 ? INT16_MAX : 0;
}

/* Turns bits into a key, which ranks as a signed integer, and a key back into bits. */
ALWAYS_INLINE int32_t element_key(enum dtype type, int32_t bits) {
    return bits ^ (-(int32_t)(bits < 0) & element_key_flip(type));
}

/* Exact for every type. */
ALWAYS_INLINE double element_value(enum dtype type, int32_t bits) {
    if (type == DTYPE_F32)
        return f32_from_bits((uint32_t)bits);
    return type == DTYPE_F16 ? (double)f16_to_f32((uint16_t)bits) : (double)bits;
}

/* A value in the sum type. Code that works on it keeps up both fields, and stores the one that its
 * type asks for; with a constant type, the compiler drops the other. */
struct wide {
    float real;
    uint32_t whole;
};

ALWAYS_INLINE struct wide wide_load(enum dtype type, const void *array, size_t i) {
    if (type == DTYPE_F32)
        return (struct wide){((const float *)array)[i], 0};
    int32_t bits = element_bits(type, array, i);
    return type == DTYPE_F16 ? (struct wide){f16_to_f32((uint16_t)bits), 0}
                             : (struct wide){0.0f, (uint32_t)bits};
}

/* Rounds or wraps. */
ALWAYS_INLINE void wide_store(enum dtype type, void *array, size_t i, struct wide value) {
    if (type == DTYPE_F32)
        ((float *)array)[i] = value.real;
    else
        element_set_bits(type, array, i,
                         type == DTYPE_F16 ? f16_from_f32(value.real) : (int32_t)value.whole);
}

/* For integers, `value` is whole and fits 64 bits. */
ALWAYS_INLINE struct wide wide_from(enum dtype type, double value) {
    return element_is_float(type) ? (struct wide){(float)value, 0}
                                  : (struct wide){0.0f, (uint32_t)(int64_t)value};
}

ALWAYS_INLINE struct wide wide_add(struct wide a, struct wide b) {
    return (struct wide){a.real + b.real, a.whole + b.whole};
}

ALWAYS_INLINE struct wide wide_subtract(struct wide a, struct wide b) {
    return (struct wide){a.real - b.real, a.whole - b.whole};
}

ALWAYS_INLINE struct wide wide_multiply(struct wide a, struct wide b) {
    return (struct wide){a.real * b.real, a.whole * b.whole};
}

ALWAYS_INLINE struct wide wide_fma(struct wide a, struct wide b, struct wide c) {
    return (struct wide){fmaf(a.real, b.real, c.real), a.whole * b.whole + c.whole};
}
