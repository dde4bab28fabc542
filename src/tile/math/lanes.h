/* lanes: the elementwise operations of compiled kernels, on LANES elements at a time.
 *
 * This text is part of every generated source, once for each width that it uses. It also serves the
 * library itself with a width of 1. Define LANES and include it; L(add_f32) is then add_f32_16, and
 * L(f32) its type. Each operation gives the same bits at any width and on any processor, apart from
 * the payloads of NaNs. An i1 is an i32 that is 0 or -1, and narrow floats are their bits. */
#ifndef TILE_LANES_COMMON
#define TILE_LANES_COMMON

#include <stdint.h>

#define LANES_INLINE static inline __attribute__((always_inline, unused))
#define LANES_JOIN(name, lanes) name##_##lanes
#define LANES_NAME(name, lanes) LANES_JOIN(name, lanes)
#define L(name) LANES_NAME(name, LANES)
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)

/* An element of each type, and the integers of its width. */
#define EACH_TYPE(X)                                                                               \
    X(i1, int32_t, i32)                                                                            \
    X(i8, int8_t, i8)                                                                              \
    X(i16, int16_t, i16)                                                                           \
    X(i32, int32_t, i32)                                                                           \
    X(i64, int64_t, i64)                                                                           \
    X(f8e4, int8_t, i8)                                                                            \
    X(f8e5, int8_t, i8)                                                                            \
    X(f16, int16_t, i16)                                                                           \
    X(bf16, int16_t, i16)                                                                          \
    X(f32, float, i32)                                                                             \
    X(f64, double, i64)
#define EACH_UNSIGNED_TYPE(X)                                                                      \
    X(u8, uint8_t, i8) X(u16, uint16_t, i16) X(u32, uint32_t, i32) X(u64, uint64_t, i64)

/* The same bits as another type. */
#ifdef __clang__
#define AS(type, x) __builtin_bit_cast(L(type), x)
#else
#define AS(type, x)                                                                                \
    ((union {                                                                                      \
        __typeof__(x) from;                                                                        \
        L(type) to;                                                                                \
    }){x})                                                                                         \
        .to
#endif

#define UNARY(name, to, from, result)                                                              \
    LANES_INLINE L(to) L(name)(L(from) a) {                                                        \
        return result;                                                                             \
    }
#define BINARY(name, to, from, result)                                                             \
    LANES_INLINE L(to) L(name)(L(from) a, L(from) b) {                                             \
        return result;                                                                             \
    }
#define BY_LANE(type, value)                                                                       \
    __extension__({                                                                                \
        L(type) by_lane;                                                                           \
        EACH_LANE AT(by_lane) = value;                                                             \
        by_lane;                                                                                   \
    })
#define X86(type, instruction, ...)                                                                \
    __extension__({                                                                                \
        L(type) x86_result;                                                                        \
        __asm__(instruction : "=v"(x86_result) : __VA_ARGS__);                                     \
        x86_result;                                                                                \
    })
#endif

#undef DEFINE_TYPE
#undef AT
#undef CAST
#undef MASK
#undef REPEAT
#undef NUMBERS
#undef NATIVE
#if LANES == 1
#define DEFINE_TYPE(type, element, bits) typedef element L(type);
#define AT(x) (x)
#define CAST(type, x) ((L(type))(x))
#define MASK(condition) (-(int32_t)(condition))
#else
#define DEFINE_TYPE(type, element, bits)                                                           \
    typedef element L(type) __attribute__((vector_size(LANES * sizeof(element))));
#define AT(x) (x)[lane]
#define CAST(type, x) __builtin_convertvector(x, L(type))
#define MASK(condition) CAST(i1, condition)
#endif
#if LANES == 1
#define REPEAT(x) x
#define NUMBERS 0
#elif LANES == 4
#define REPEAT(x) x, x, x, x
#define NUMBERS 0, 1, 2, 3
#elif LANES == 8
#define REPEAT(x) x, x, x, x, x, x, x, x
#define NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#else
#define REPEAT(x) x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x
#define NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#endif

/* An instruction that the compilers have no generic name for, or else its definition. The f64
 * forms are used only at widths that fit a register. */
#if LANES > 1 && defined(__AVX2__)
#define NATIVE(x86, portable) (x86)
#else
#define NATIVE(x86, portable) (portable)
#endif

EACH_TYPE(DEFINE_TYPE)
EACH_UNSIGNED_TYPE(DEFINE_TYPE)

/* ---- Moving elements ---- */

/* A store is no memcpy, which gcc makes a move of one wide integer. If that is a constant whose low
 * words are equal and whose high ones are zero, gcc 12.2 fills all of it with the low word. */
#define DEFINE_MOVES(type, element, bits)                                                          \
    LANES_INLINE L(type) L(splat_##type)(element x) {                                              \
        return (L(type)){REPEAT(x)};                                                               \
    }                                                                                              \
    LANES_INLINE L(type) L(load_##type)(const char *from) {                                        \
        L(type) x;                                                                                 \
        __builtin_memcpy(&x, from, sizeof x);                                                      \
        return x;                                                                                  \
    }                                                                                              \
    LANES_INLINE void L(store_##type)(char *to, L(type) x) {                                       \
        typedef L(type) anywhere __attribute__((aligned(1), may_alias));                           \
        *(anywhere *)to = x;                                                                       \
    }                                                                                              \
    LANES_INLINE L(type) L(select_##type)(L(i1) condition, L(type) a, L(type) b) {                 \
        L(bits) mask = CAST(bits, condition);                                                      \
        return AS(type, (L(bits))((AS(bits, a) & mask) | (AS(bits, b) & ~mask)));                  \
    }
EACH_TYPE(DEFINE_MOVES)

#define F32(x) L(splat_f32)(x)
#define I32(x) L(splat_i32)(x)

/* ---- Integers ---- */

#define DEFINE_LOGIC(type)                                                                         \
    BINARY(and_##type, type, type, (L(type))(a & b))                                               \
    BINARY(or_##type, type, type, (L(type))(a | b))                                                \
    BINARY(xor_##type, type, type, (L(type))(a ^ b))
DEFINE_LOGIC(i1)
DEFINE_LOGIC(i32)
DEFINE_LOGIC(i64)

#define DEFINE_COMPARISONS(type)                                                                   \
    BINARY(eq_##type, i1, type, MASK(a == b))                                                      \
    BINARY(ne_##type, i1, type, MASK(a != b))                                                      \
    BINARY(lt_##type, i1, type, MASK(a < b))                                                       \
    BINARY(le_##type, i1, type, MASK(a <= b))
DEFINE_COMPARISONS(i32)
DEFINE_COMPARISONS(i64)
DEFINE_COMPARISONS(f32)
DEFINE_COMPARISONS(f64)

/* Nothing traps: a division by zero is one by 1, and a shift by the width or more shifts all out.
 */
#define DEFINE_INTEGERS(i, u, width, twice)                                                        \
    BINARY(add_##i, i, i, (L(i))((L(u))a + (L(u))b))                                               \
    BINARY(sub_##i, i, i, (L(i))((L(u))a - (L(u))b))                                               \
    BINARY(mul_##i, i, i, (L(i))((L(u))a * (L(u))b))                                               \
    BINARY(ult_##i, i1, i, MASK((L(u))a < (L(u))b))                                                \
    BINARY(ule_##i, i1, i, MASK((L(u))a <= (L(u))b))                                               \
    BINARY(min_##i, i, i, L(select_##i)(MASK(a < b), a, b))                                        \
    BINARY(max_##i, i, i, L(select_##i)(MASK(a < b), b, a))                                        \
    BINARY(umin_##i, i, i, L(select_##i)(L(ult_##i)(a, b), a, b))                                  \
    BINARY(umax_##i, i, i, L(select_##i)(L(ult_##i)(a, b), b, a))                                  \
    UNARY(abs_##i, i, i, L(max_##i)(a, (L(i))(0 - (L(u))a)))                                       \
    UNARY(divisor_##i, i, i, L(select_##i)(MASK(a == 0), L(splat_##i)(1), a))                      \
    BINARY(signed_divisor_##i, i, i,                                                               \
           L(select_##i)(MASK(a == INT##width##_MIN) & MASK(b == -1), L(splat_##i)(1),             \
                         L(divisor_##i)(b)))                                                       \
    BINARY(div_##i, i, i, a / L(signed_divisor_##i)(a, b))                                         \
    BINARY(rem_##i, i, i, a % L(signed_divisor_##i)(a, b))                                         \
    BINARY(udiv_##i, i, i, (L(i))((L(u))a / (L(u))L(divisor_##i)(b)))                              \
    BINARY(urem_##i, i, i, (L(i))((L(u))a % (L(u))L(divisor_##i)(b)))                              \
    UNARY(shift_fits_##i, i, i, CAST(i, MASK((L(u))a < (width))))                                  \
    BINARY(shl_##i, i, i, (L(i))((L(u))a << (L(u))(b & ((width)-1))) & L(shift_fits_##i)(b))       \
    BINARY(ushr_##i, i, i, (L(i))((L(u))a >> (L(u))(b & ((width)-1))) & L(shift_fits_##i)(b))      \
    BINARY(shr_##i, i, i, a >> L(umin_##i)(b, L(splat_##i)((width)-1)))                            \
    BINARY(mulhi_##i, i, i,                                                                        \
           BY_LANE(i, (int##width##_t)((twice)(uint##width##_t)AT(a) * (uint##width##_t)AT(b) >>   \
                                       (width))))                                                  \
    UNARY(popcount_##i, i, i, BY_LANE(i, __builtin_popcountll((uint##width##_t)AT(a))))
DEFINE_INTEGERS(i32, u32, 32, uint64_t)
DEFINE_INTEGERS(i64, u64, 64, __uint128_t)

/* ---- Floats ---- */

/* A reduction waits for this in every turn, and under a mask it takes one instruction. */
#undef PASSING_NAN
#if LANES > 1 && defined(__AVX512VL__)
#define PASSING_NAN(f, choice, instruction, x86)                                                   \
    X86(f, "vcmpord" x86 " %2, %2, %%k1; " instruction x86 " %2, %0, %0%{%%k1%}", "0"(a), "v"(b)   \
        : "k1")
#else
#define PASSING_NAN(f, choice, instruction, x86)                                                   \
    L(select_##f)(L(is_nan_##f)(b), a, L(choice##_##f)(a, b))
#endif

/* min and max pass over a NaN, and minimum and maximum give it. Of two zeros they give the second.
 */
#define DEFINE_FLOATS(f, i, width, c, x86)                                                         \
    BINARY(add_##f, f, f, a + b)                                                                   \
    BINARY(sub_##f, f, f, a - b)                                                                   \
    BINARY(mul_##f, f, f, a *b)                                                                    \
    BINARY(div_##f, f, f, a / b)                                                                   \
    BINARY(rem_##f, f, f, BY_LANE(f, __builtin_fmod##c(AT(a), AT(b))))                             \
    UNARY(neg_##f, f, f, -a)                                                                       \
    UNARY(abs_##f, f, f, AS(f, AS(i, a) & INT##width##_MAX))                                       \
    UNARY(is_nan_##f, i1, f, L(ne_##f)(a, a))                                                      \
    BINARY(lesser_##f, f, f,                                                                       \
           NATIVE(X86(f, "vmin" x86 " %2, %1, %0", "v"(a), "v"(b)),                                \
                  L(select_##f)(MASK(a < b), a, b)))                                               \
    BINARY(greater_##f, f, f,                                                                      \
           NATIVE(X86(f, "vmax" x86 " %2, %1, %0", "v"(a), "v"(b)),                                \
                  L(select_##f)(MASK(a > b), a, b)))                                               \
    BINARY(min_##f, f, f, PASSING_NAN(f, lesser, "vmin", x86))                                     \
    BINARY(max_##f, f, f, PASSING_NAN(f, greater, "vmax", x86))                                    \
    BINARY(minimum_##f, f, f, L(select_##f)(L(is_nan_##f)(a), a, L(lesser_##f)(a, b)))             \
    BINARY(maximum_##f, f, f, L(select_##f)(L(is_nan_##f)(a), a, L(greater_##f)(a, b)))            \
    UNARY(sqrt_##f, f, f,                                                                          \
          NATIVE(X86(f, "vsqrt" x86 " %1, %0", "v"(a)), BY_LANE(f, __builtin_sqrt##c(AT(a)))))     \
    UNARY(floor_##f, f, f,                                                                         \
          NATIVE(X86(f, X86_ROUND x86 " $9, %1, %0", "v"(a)),                                      \
                 BY_LANE(f, __builtin_floor##c(AT(a)))))                                           \
    UNARY(ceil_##f, f, f, -L(floor_##f)(-a))                                                       \
    LANES_INLINE L(f) L(fma_##f)(L(f) a, L(f) b, L(f) sum) {                                       \
        return NATIVE(X86(f, "vfmadd213" x86 " %3, %2, %0", "0"(a), "v"(b), "v"(sum)),             \
                      BY_LANE(f, __builtin_fma##c(AT(a), AT(b), AT(sum))));                        \
    }
#ifdef __AVX512VL__
#define X86_ROUND "vrndscale"
#else
#define X86_ROUND "vround"
#endif
DEFINE_FLOATS(f32, i32, 32, f, "ps")
#if LANES <= 4 || (LANES == 8 && defined(__AVX512F__))
DEFINE_FLOATS(f64, i64, 64, , "pd")
#endif

/* ---- Conversions ---- */

UNARY(convert_i1_i32, i32, i1, a)
UNARY(convert_i16_i32, i32, i16, CAST(i32, a))
UNARY(convert_i8_i32, i32, i8, CAST(i32, CAST(i16, a)))
UNARY(convert_i32_i64, i64, i32, CAST(i64, a))
UNARY(uconvert_i1_i32, i32, i1, a & 1)
UNARY(uconvert_i16_i32, i32, i16, CAST(i32, CAST(u16, a)))
UNARY(uconvert_i8_i32, i32, i8, CAST(i32, CAST(u16, CAST(u8, a))))
UNARY(uconvert_i32_i64, i64, i32, CAST(i64, CAST(u32, a)))
UNARY(convert_i32_i1, i1, i32, -(a & 1))
UNARY(convert_i32_i16, i16, i32, CAST(i16, a))
UNARY(convert_i32_i8, i8, i32, CAST(i8, CAST(i16, a)))
UNARY(convert_i64_i32, i32, i64, CAST(i32, a))
UNARY(convert_f32_f64, f64, f32, CAST(f64, a))
UNARY(convert_f64_f32, f32, f64, CAST(f32, a))

/* A float becomes the nearest integer that the type has, towards zero, and a NaN becomes 0. */
#define DEFINE_CASTS(f, real, i, u, width)                                                         \
    UNARY(convert_##i##_##f, f, i, CAST(f, a))                                                     \
    UNARY(uconvert_##i##_##f, f, i, CAST(f, CAST(u, a)))                                           \
    LANES_INLINE L(i) L(convert_##f##_##i)(L(f) a) {                                               \
        real limit = -(real)INT##width##_MIN;                                                      \
        L(i) whole = CAST(i, L(select_##f)(MASK(a > -limit) & MASK(a < limit), a, (L(f)){0}));     \
        whole = L(select_##i)(MASK(a <= -limit), L(splat_##i)(INT##width##_MIN), whole);           \
        return L(select_##i)(MASK(a >= limit), L(splat_##i)(INT##width##_MAX), whole);             \
    }                                                                                              \
    LANES_INLINE L(i) L(uconvert_##f##_##i)(L(f) a) {                                              \
        real limit = -2 * (real)INT##width##_MIN;                                                  \
        L(u) whole = CAST(u, L(select_##f)(MASK(a > 0) & MASK(a < limit), a, (L(f)){0}));          \
        return L(select_##i)(MASK(a >= limit), L(splat_##i)(-1), (L(i))whole);                     \
    }
DEFINE_CASTS(f32, float, i32, u32, 32)
DEFINE_CASTS(f32, float, i64, u64, 64)
DEFINE_CASTS(f64, double, i32, u32, 32)
DEFINE_CASTS(f64, double, i64, u64, 64)

/* A float with so many bits of exponent and of mantissa, from its bits with the sign extended.
 * Those above `highest` are not finite, and only `infinity` among them is no NaN. */
LANES_INLINE L(f32) L(widen)(L(i32) bits, int exponent, int mantissa, int highest, int infinity) {
    int bias = (1 << (exponent - 1)) - 1;
    L(i32) size = bits & ((1 << (exponent + mantissa)) - 1);
    L(i32) wide = (size << (23 - mantissa)) + ((127 - bias) << 23);
    L(f32) small = CAST(f32, size) * AS(f32, I32((128 - bias - mantissa) << 23));
    wide = L(select_i32)(MASK(size < 1 << mantissa), AS(i32, small), wide);
    wide =
        L(select_i32)(MASK(size > highest), 0x7f800000 | (MASK(size != infinity) & 0x400000), wide);
    return AS(f32, wide | (bits & INT32_MIN));
}

/* The other way, to the nearest even. What is too large becomes `highest`. */
LANES_INLINE L(i32) L(narrow)(L(f32) a, int exponent, int mantissa, int highest) {
    int bias = (1 << (exponent - 1)) - 1, dropped = 23 - mantissa, all = exponent + mantissa;
    L(i32) size = AS(i32, a) & INT32_MAX, rest = size - ((127 - bias) << 23);
    L(i32) bits = (rest + ((1 << (dropped - 1)) - 1) + (rest >> dropped & 1)) >> dropped;
    /* Adding this leaves a subnormal's bits at the low end. */
    L(i32) shifter = I32((127 + 24 - bias - mantissa) << 23);
    L(i32) small = AS(i32, L(abs_f32)(a) + AS(f32, shifter)) - shifter;
    bits = L(min_i32)(L(select_i32)(MASK(rest < 1 << 23), small, bits), I32(highest));
    bits = L(select_i32)(L(is_nan_f32)(a), I32((1 << all) - 1), bits);
    return bits | (AS(i32, a) >> 31 & 1 << all);
}

UNARY(convert_f8e4_f32, f32, f8e4, L(widen)(L(convert_i8_i32)(a), 4, 3, 0x7e, -1))
UNARY(convert_f8e5_f32, f32, f8e5, L(widen)(L(convert_i8_i32)(a), 5, 2, 0x7b, 0x7c))
UNARY(convert_f32_f8e4, f8e4, f32, L(convert_i32_i8)(L(narrow)(a, 4, 3, 0x7e)))
UNARY(convert_f32_f8e5, f8e5, f32, L(convert_i32_i8)(L(narrow)(a, 5, 2, 0x7b)))
#if LANES >= 8 && defined(__F16C__)
UNARY(convert_f16_f32, f32, f16, X86(f32, "vcvtph2ps %1, %0", "v"(a)))
UNARY(convert_f32_f16, f16, f32, X86(f16, "vcvtps2ph $0, %1, %0", "v"(a)))
UNARY(convert_bf16_f32, f32, bf16, AS(f32, X86(u32, "vpmovzxwd %1, %0", "v"(a)) << 16))
#else
UNARY(convert_f16_f32, f32, f16, L(widen)(CAST(i32, a), 5, 10, 0x7bff, 0x7c00))
UNARY(convert_f32_f16, f16, f32, CAST(f16, L(narrow)(a, 5, 10, 0x7c00)))
UNARY(convert_bf16_f32, f32, bf16, AS(f32, CAST(u32, CAST(u16, a)) << 16))
#endif

LANES_INLINE L(bf16) L(convert_f32_bf16)(L(f32) a) {
    L(u32) bits = AS(u32, a), rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return CAST(bf16, L(select_i32)(L(is_nan_f32)(a), I32(0x7fc0), (L(i32))rounded));
}
