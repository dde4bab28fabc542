/* lanes_math: the elementary functions that have an f32 form, each within 2 ulp of the true value.
 * Include it after lanes.h, once for each width. Every width gives the same bits.
 *
 * Each polynomial is a minimax fit of the result's error, on the range that its comment names. Its
 * terms were rounded to f32 from the lowest power up, and the others fitted again each time. */
#ifndef TILE_LANES_MATH_COMMON
#define TILE_LANES_MATH_COMMON

/* The terms come highest power first. This is no loop, because clang does not unroll one reliably.
 */
#define POLYNOMIAL(degree, x, first, ...) HORNER_##degree(x, F32(first), __VA_ARGS__)
#define HORNER_1(x, sum, term) L(fma_f32)(sum, x, F32(term))
#define HORNER_2(x, sum, term, ...) HORNER_1(x, HORNER_1(x, sum, term), __VA_ARGS__)
#define HORNER_3(x, sum, term, ...) HORNER_2(x, HORNER_1(x, sum, term), __VA_ARGS__)
#define HORNER_4(x, sum, term, ...) HORNER_3(x, HORNER_1(x, sum, term), __VA_ARGS__)
#define HORNER_5(x, sum, term, ...) HORNER_4(x, HORNER_1(x, sum, term), __VA_ARGS__)
#define HORNER_6(x, sum, term, ...) HORNER_5(x, HORNER_1(x, sum, term), __VA_ARGS__)
#define HORNER_7(x, sum, term, ...) HORNER_6(x, HORNER_1(x, sum, term), __VA_ARGS__)
#define HORNER_8(x, sum, term, ...) HORNER_7(x, HORNER_1(x, sum, term), __VA_ARGS__)

/* For a finite x of at least 2^16, given as bits: x / (pi/2) modulo 4, in units of 2^-62. Only 96
 * bits of 2/pi matter, and the exponent says which. */
static __attribute__((noinline, unused)) uint64_t lanes_quarter_turns(int32_t bits) {
    const __uint128_t high = (__uint128_t)0x51 << 64 | 0x7cc1b727220a94fe; /* 2^199 * 2/pi */
    const __uint128_t low = (__uint128_t)0x13abe8fa9a6ee06d << 64 | 0xb14acc9e21c820ff;
    int shift = 255 - (bits >> 23);
    __uint128_t window = high << (128 - shift) | low >> shift;
    return (uint64_t)(window * (uint32_t)((bits & 0x7fffff) | 0x800000) >> 32);
}
#endif

/* A NaN passes through. */
LANES_INLINE L(f32) L(confine)(L(f32) x, float lowest, float highest) {
    return L(greater_f32)(F32(lowest), L(lesser_f32)(F32(highest), x));
}

/* Flips the sign of y where `sign` is negative. */
LANES_INLINE L(f32) L(flip)(L(f32) y, L(i32) sign) {
    return AS(f32, AS(i32, y) ^ (sign & INT32_MIN));
}

/* y * 4^(n-1), where the low bits of `shifted` are n + 126. Two equal factors reach both ends of
 * the range with one rounding. They are 0 at n = -126, and y is at least 2, so nothing but the
 * result can be subnormal. */
LANES_INLINE L(f32) L(scale_twice)(L(f32) y, L(f32) shifted) {
    L(f32) factor = AS(f32, AS(u32, shifted) << 23);
    return y * factor * factor;
}

/* x = n log(4) + r, and 4 exp(r) for |r| <= log(2). */
LANES_INLINE L(f32) L(exp_f32)(L(f32) x) {
    x = L(confine)(x, -175.0f, 89.0f);
    L(f32) shifter = F32(0x1.8p23f + 126), shifted = L(fma_f32)(x, F32(0.72134752f), shifter);
    L(f32) n = shifted - shifter;
    L(f32) r = L(fma_f32)(n, F32(0x1.05c61p-28f), L(fma_f32)(n, F32(-0x1.62e43p0f), x));
    L(f32)
    y = POLYNOMIAL(7, r, 0.00079070736f, 0.0056430823f, 0.033340033f, 0.16664442f, 0.66666526f,
                   2.0000014f, 4.0f, 4.0f);
    return L(scale_twice)(y, shifted);
}

/* x = 2n + r, and 4 exp2(r) for |r| <= 1. The fit is weighted to be exact at both ends. */
LANES_INLINE L(f32) L(exp2_f32)(L(f32) x) {
    x = L(confine)(x, -252.0f, 128.0f);
    L(f32) shifter = F32(0x1.8p24f + 252), shifted = x + shifter, r = x - (shifted - shifter);
    L(f32)
    y = POLYNOMIAL(7, r, 6.054177e-05f, 0.00062653207f, 0.005335451f, 0.038466483f, 0.22201504f,
                   0.960907f, 2.772589f, 4.0f);
    return L(scale_twice)(y, shifted);
}

/* x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), and log(1 + f) = f + rest. Where the
 * logarithm is not finite, n is its value. */
LANES_INLINE L(f32) L(log_parts)(L(f32) x, L(f32) * n, L(f32) * f) {
    L(i1) tiny = MASK(x < 0x1p-126f);
    /* Converting a subnormal's bits multiplies it by 2^149. */
    L(i32) bits = AS(i32, L(select_f32)(tiny, CAST(f32, AS(i32, x)), x));
    L(i32) offset = L(sub_i32)(bits, I32(0x3f3504f3));
    L(f32) odd = L(select_f32)(MASK(x < 0.0f), F32(__builtin_nanf("")), x);
    odd = L(select_f32)(MASK(x == 0.0f), F32(-__builtin_inff()), odd);
    *n = L(select_f32)(MASK(x > 0.0f) & MASK(x < __builtin_inff()),
                       CAST(f32, (offset >> 23) - (tiny & 149)), odd);
    *f = AS(f32, (offset & 0x7fffff) + 0x3f3504f3) - 1.0f;
    return *f * *f *
           POLYNOMIAL(8, *f, -0.0762317f, 0.12914729f, -0.132475f, 0.14180596f, -0.1660843f,
                      0.20002013f, -0.2500161f, 0.33333325f, -0.49999988f);
}

LANES_INLINE L(f32) L(log_f32)(L(f32) x) {
    L(f32) n, f, rest = L(log_parts)(x, &n, &f);
    return L(fma_f32)(n, F32(0.69314718f), f + rest);
}

LANES_INLINE L(f32) L(log2_f32)(L(f32) x) {
    L(f32) n, f, rest = L(log_parts)(x, &n, &f), log2_e = F32(1.44269504f);
    return n + L(fma_f32)(f, log2_e, rest * log2_e);
}

/* sin(x + quarters * pi/2) for x >= 0. x = n pi/2 + r, and sin(r) and cos(r) for |r| <= 0.795. */
LANES_INLINE L(f32) L(sine)(L(f32) x, int quarters) {
    L(f32) shifter = F32(0x1.8p23f), shifted = L(fma_f32)(x, F32(0.63661977f), shifter);
    L(f32) n = shifted - shifter, r = L(fma_f32)(n, F32(-0x1.921fb6p0f), x);
    r = L(fma_f32)(n, F32(0x1.ee59dap-50f), L(fma_f32)(n, F32(0x1.777a5cp-25f), r));
    L(i32) quadrant = AS(i32, shifted) & 3;
    L(i1) huge = MASK(x >= 0x1p16f) & MASK(x < __builtin_inff());
    int any = 0;
    EACH_LANE any |= AT(huge);
    if (__builtin_expect(any, 0)) {
        L(i32) bits = AS(i32, x);
        EACH_LANE {
            if (!AT(huge))
                continue;
            uint64_t turns = lanes_quarter_turns(AT(bits));
            AT(quadrant) = (int32_t)((turns + (1ULL << 61)) >> 62);
            AT(r) = (float)((double)(int64_t)(turns << 2) * 0x1.921fb54442d18p-64);
        }
    }
    quadrant += quarters;
    L(f32) z = r * r;
    L(f32) s = L(fma_f32)(r * z, POLYNOMIAL(2, z, -0.00019506796f, 0.008332102f, -0.16666654f), r);
    L(f32) c = POLYNOMIAL(4, z, 2.4430217e-05f, -0.0013887299f, 0.041666646f, -0.5f, 1.0f);
    return L(flip)(L(select_f32)(-(quadrant & 1), c, s), -(quadrant & 2));
}

LANES_INLINE L(f32) L(sin_f32)(L(f32) x) {
    return L(flip)(L(sine)(L(abs_f32)(x), 0), AS(i32, x));
}

LANES_INLINE L(f32) L(cos_f32)(L(f32) x) {
    return L(sine)(L(abs_f32)(x), 1);
}

/* erf(a) / a - 1 for a <= 1, and log2(erfc(a)) for 1 <= a <= 4. */
LANES_INLINE L(f32) L(erf_f32)(L(f32) x) {
    L(f32) a = L(lesser_f32)(F32(4.0f), L(abs_f32)(x));
    L(f32)
    low = POLYNOMIAL(6, a * a, 7.806903e-05f, -0.0007997853f, 0.005187162f, -0.026853347f,
                     0.11283579f, -0.37612626f, 0.12837917f);
    L(f32)
    high = POLYNOMIAL(5, a - 1.0f, -0.0016708013f, 0.013057148f, -0.059225854f, -1.216503f,
                      -3.807215f, -2.6684167f);
    L(f32) y = L(select_f32)(MASK(a < 1.0f), L(fma_f32)(low, a, a), 1.0f - L(exp2_f32)(high));
    return L(flip)(y, AS(i32, x));
}

/* (tanh(a) - a) / a^3 for a <= 0.625. */
LANES_INLINE L(f32) L(tanh_f32)(L(f32) x) {
    L(f32) a = L(lesser_f32)(F32(10.0f), L(abs_f32)(x)), z = a * a;
    L(f32)
    low = POLYNOMIAL(4, z, -0.0057153995f, 0.020649036f, -0.053742994f, 0.13331485f, -0.33333284f);
    L(f32) high = 1.0f - 2.0f / (L(exp_f32)(a + a) + 1.0f);
    return L(flip)(L(select_f32)(MASK(a < 0.625f), L(fma_f32)(a * z, low, a), high), AS(i32, x));
}
