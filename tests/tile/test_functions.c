#include "support/unit.h"

#include "tile/math/functions.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#ifndef N_SAMPLES
#define N_SAMPLES 3000
#endif

/* ---- References in long double, for what the C library lacks ---- */

static const long double pi = 3.14159265358979323846264338327950288L;

static long double true_exp10(long double x) {
    return powl(10, x);
}

static long double true_rcbrt(long double x) {
    return 1 / cbrtl(x);
}

static long double true_rhypot(long double x, long double y) {
    return 1 / hypotl(x, y);
}

static long double true_sinpi(long double x) {
    long double n = rintl(x), y = sinl(pi * (x - n));
    return y == 0 ? copysignl(0, x) : fmodl(n, 2) == 0 ? y : -y;
}

static long double true_cospi(long double x) {
    return sinl(pi * (0.5L - fabsl(remainderl(x, 2))));
}

static long double true_erfcx(long double x) {
    if (x > 100) {
        long double z = 1 / (2 * x * x);
        return (1 - z * (1 - 3 * z * (1 - 5 * z * (1 - 7 * z)))) / (x * sqrtl(pi));
    }
    return x < -100 ? INFINITY : expl(x * x) * (1 + fmal(x, x, -(x * x))) * erfcl(x);
}

static long double true_normcdf(long double x) {
    return erfcl(-x * sqrtl(0.5L)) / 2;
}

/* By bisection, of the exponent first. f is monotonic, and the answer is between 0 and 30. */
static long double inverse(long double (*f)(long double), long double y) {
    long double low = 0x1p-1100L, high = 30;
    bool rises = f(1) > f(0);
    for (int step = 0; step < 72; step++) {
        long double middle = sqrtl(low * high);
        *((f(middle) < y) == rises ? &low : &high) = middle;
    }
    return low;
}

static long double true_erfinv(long double y) {
    long double a = fabsl(y);
    if (!(a > 0 && a < 1))
        return a == 0 || a == 1 ? y / (1 - a) : NAN;
    return copysignl(a < 0.5 ? inverse(erfl, a) : inverse(erfcl, 1 - a), y);
}

static long double true_erfcinv(long double y) {
    return y > 0 && y < 0.5 ? inverse(erfcl, y) : y < 0 ? NAN : true_erfinv(1 - y);
}

static long double true_normcdfinv(long double p) {
    return 0 - sqrtl(2) * true_erfcinv(2 * p);
}

static long double bessel_i(long double x, int order) {
    long double term = order ? x / 2 : 1, sum = term;
    for (int k = 1; k < 1000 && fabsl(term) > 0x1p-66L * fabsl(sum); k++)
        sum += term *= x * x / (4 * k * (k + order));
    return sum;
}

static long double true_i0(long double x) {
    return bessel_i(x, 0);
}

static long double true_i1(long double x) {
    return bessel_i(x, 1);
}

static long double true_ilogb(long double x) {
    return x == 0 || isnan(x) ? INT32_MIN : isinf(x) ? INT32_MAX : ilogbl(x);
}

static long double true_ldexp(long double x, long double n) {
    return isnan(n) ? n : ldexpl(x, (int)fmaxl(-5000, fminl(n, 5000)));
}

/* ---- The sizes that an error is measured against near a zero ---- */

static long double wave_size(long double x) {
    return fabsl(x) < 0.5 ? 0 : sqrtl(2 / (pi * fabsl(x)));
}

static long double lgamma_size(long double x) {
    return x < -2 ? 0.125 : 0;
}

static const struct check {
    const char *name;
    double ulps;
    double lowest, highest; /* where half of the samples are */
    long double (*unary)(long double x);
    long double (*binary)(long double x, long double y);
    long double (*size)(long double x);
} checks[] = {
    {"exp", 1, -750, 710, .unary = expl},
    {"exp2", 1, -1080, 1025, .unary = exp2l},
    {"exp10", 1, -325, 310, .unary = true_exp10},
    {"expm1", 1.5, -2, 2, .unary = expm1l},
    {"log", 1, 0, 3, .unary = logl},
    {"log2", 1, 0, 3, .unary = log2l},
    {"log10", 1, 0, 3, .unary = log10l},
    {"log1p", 1, -1, 2, .unary = log1pl},
    {"pow", 1.5, -150, 150, .binary = powl},
    {"cbrt", 1, -30, 30, .unary = cbrtl},
    {"rcbrt", 1, -30, 30, .unary = true_rcbrt},
    {"hypot", 1, -4, 4, .binary = hypotl},
    {"rhypot", 2, -4, 4, .binary = true_rhypot},
    {"sinh", 2.5, -25, 25, .unary = sinhl},
    {"cosh", 2, -25, 25, .unary = coshl},
    {"tanh", 2, -3, 3, .unary = tanhl},
    {"asinh", 2, -3, 3, .unary = asinhl},
    {"acosh", 2, 1, 3, .unary = acoshl},
    {"atanh", 2, -1, 1, .unary = atanhl},
    {"sin", 1.5, -10, 10, .unary = sinl},
    {"cos", 1.5, -10, 10, .unary = cosl},
    {"tan", 3, -10, 10, .unary = tanl},
    {"sinpi", 1.5, -3, 3, .unary = true_sinpi},
    {"cospi", 1.5, -3, 3, .unary = true_cospi},
    {"asin", 2, -1, 1, .unary = asinl},
    {"acos", 2, -1, 1, .unary = acosl},
    {"atan", 1, -3, 3, .unary = atanl},
    {"atan2", 1, -3, 3, .binary = atan2l},
    {"erf", 3, -3, 3, .unary = erfl},
    {"erfc", 5, -3, 28, .unary = erfcl},
    {"erfcx", 5, -3, 10, .unary = true_erfcx},
    {"erfinv", 4, -1, 1, .unary = true_erfinv},
    {"erfcinv", 4, 0, 2, .unary = true_erfcinv},
    {"normcdf", 6, -39, 6, .unary = true_normcdf},
    {"normcdfinv", 5, 0, 1, .unary = true_normcdfinv},
    {"lgamma", 3, -25, 25, .unary = lgammal, .size = lgamma_size},
    {"tgamma", 3, -190, 175, .unary = tgammal},
    {"cyl_bessel_i0", 4, -40, 40, .unary = true_i0},
    {"cyl_bessel_i1", 4, -40, 40, .unary = true_i1},
    {"j0", 5, -40, 40, .unary = j0l, .size = wave_size},
    {"j1", 5, -40, 40, .unary = j1l, .size = wave_size},
    {"y0", 5, 0, 40, .unary = y0l, .size = wave_size},
    {"y1", 5, 0, 40, .unary = y1l, .size = wave_size},
    {"trunc", 0, -9, 9, .unary = truncl},
    {"round", 0, -9, 9, .unary = roundl},
    {"rint", 0, -9, 9, .unary = rintl},
    {"nearbyint", 0, -9, 9, .unary = nearbyintl},
    {"logb", 0, -9, 9, .unary = logbl},
    {"ilogb", 0, -9, 9, .unary = true_ilogb},
    {"ldexp", 0.5, -1100, 1100, .binary = true_ldexp},
    {"scalbn", 0.5, -1100, 1100, .binary = true_ldexp},
    {"remainder", 0, -9, 9, .binary = remainderl},
    {"fdim", 0.501, -9, 9, .binary = fdiml},
};

/* Each also serves negated. Of all doubles, the last is the nearest to a multiple of pi/2. */
static const double specials[] = {
    0,       INFINITY, NAN,          0.5,         1,           1.5,
    2,       3,        20,           88.7,        103.9,       128,
    149,     171.5,    175,          709.7,       710.4,       713,
    745,     0x1p16,   0x1p53,       1 - 0x1p-53, 1 + 0x1p-52, FLT_TRUE_MIN,
    FLT_MIN, FLT_MAX,  DBL_TRUE_MIN, DBL_MIN,     DBL_MAX,     0x1.6ac5b262ca1ffp849};

static double special(size_t i) {
    return i % 2 ? -specials[i / 2] : specials[i / 2];
}

/* In the check's range, or of moderate size, or of any size below 2^max_exponent. */
static double sample(const struct check *check, int max_exponent, uint64_t *seed) {
    double unit = (double)(random_u64(seed) >> 11) * 0x1p-53;
    if (random_below(seed, 2))
        return check->lowest + unit * (check->highest - check->lowest);
    int reach = random_below(seed, 2) ? 12 : max_exponent + 50;
    int exponent = (int)random_below(seed, 2 * (size_t)reach) - reach;
    return ldexp(2 * unit - 1, exponent < max_exponent ? exponent : max_exponent);
}

/* Infinities, NaNs and signs must be right, or the error is infinite. */
static double error_in_ulps(double got, long double want, long double size, bool narrow) {
    double rounded = narrow ? (float)want : (double)want;
    if (isnan(got) || isnan(want))
        return isnan(got) && isnan(want) ? 0 : INFINITY;
    if (isinf(got) || isinf(rounded))
        return got == rounded ? 0 : INFINITY;
    if (copysign(1, got) != copysign(1, rounded))
        return INFINITY;
    int exponent = ilogbl(fmaxl(fmaxl(fabsl(want), size), narrow ? FLT_MIN : DBL_MIN));
    return (double)ldexpl(fabsl(got - want), (narrow ? FLT_MANT_DIG : DBL_MANT_DIG) - 1 - exponent);
}

static const struct tile_function *find(const char *name) {
    const struct tile_function *function = tile_find_function(name);
    require(function);
    return function;
}

static void compare(const struct check *check, double x, double y, bool narrow) {
    const struct tile_function *function = find(check->name);
    x = narrow ? (float)x : x;
    double got = narrow ? function->narrow((float)x) : function->wide(x, y);
    long double want = check->unary ? check->unary(x) : check->binary(x, y);
    double error = error_in_ulps(got, want, check->size ? check->size(x) : 0, narrow);
    if (error > (narrow ? 2 : check->ulps))
        fail_msg("%s(%a, %a) is %a, not %La: %g ulp", check->name, x, y, got, want, error);
}

static void compare_everywhere(const struct check *check, bool narrow) {
    size_t n_specials = 2 * COUNT_OF(specials);
    for (size_t i = 0; i < n_specials; i++)
        for (size_t j = 0; j < (check->binary ? n_specials : 1); j++)
            compare(check, special(i), special(j), narrow);
    uint64_t seed = 1;
    for (size_t i = 0; i < N_SAMPLES; i++) {
        double x = sample(check, narrow ? FLT_MAX_EXP : DBL_MAX_EXP, &seed);
        compare(check, x, sample(check, DBL_MAX_EXP, &seed), narrow);
    }
}

TEST(wide_forms_are_within_a_few_ulp) {
    if (LDBL_MANT_DIG < 64) {
        print_message("# skipped: long double is too narrow here to be a reference\n");
        skip();
    }
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        assert_int_equal(find(checks[i].name)->n_arguments, checks[i].binary ? 2 : 1);
        compare_everywhere(&checks[i], false);
    }
}

TEST(narrow_forms_are_within_two_ulp) {
    size_t n_narrow = 0;
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        if (!find(checks[i].name)->narrow)
            continue;
        compare_everywhere(&checks[i], true);
        n_narrow++;
    }
    assert_int_equal(n_narrow, 8);
}

TEST(powers_of_two_are_exact) {
    for (int n = -1074; n < 1024; n++) {
        require(find("exp2")->wide(n, 0) == ldexp(1, n));
        require(find("log2")->wide(ldexp(1, n), 0) == n);
    }
    for (int n = -149; n < 128; n++) {
        require(find("exp2")->narrow((float)n) == ldexpf(1, n));
        require(find("log2")->narrow(ldexpf(1, n)) == (float)n);
    }
    require(find("exp")->narrow(0) == 1);
    require(find("exp")->narrow(-INFINITY) == 0);
}

TEST(whole_results_are_exact) {
    for (int base = 2; base < 200; base++) {
        uint64_t power = 1;
        for (int n = 0; power < 1ULL << 53; n++, power *= (uint64_t)base)
            require(find("pow")->wide(base, n) == (double)power);
        require(find("cbrt")->wide(base * base * base, 0) == base);
    }
    double power = 1, factorial = 1;
    for (int n = 0; n < 22; n++) {
        require(find("exp10")->wide(n, 0) == power);
        require(find("log10")->wide(power, 0) == n);
        require(find("tgamma")->wide(n + 1, 0) == factorial);
        power *= 10;
        factorial *= n + 1;
    }
}

TEST(an_unknown_name_finds_nothing) {
    assert_null(tile_find_function("expf"));
    assert_null(tile_find_function(""));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wide_forms_are_within_a_few_ulp),
        cmocka_unit_test(narrow_forms_are_within_two_ulp),
        cmocka_unit_test(powers_of_two_are_exact),
        cmocka_unit_test(whole_results_are_exact),
        cmocka_unit_test(an_unknown_name_finds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
