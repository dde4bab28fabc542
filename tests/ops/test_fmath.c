/* Our elementary functions against the C library's, in double precision. */
#include "ops/fmath.h"

#include "support/unit.h"

TEST(exp_is_within_its_stated_error) {
    for (int i = -80000; i <= 88000; i++) {
        float x = (float)i / 1000;
        require(fabs(fmath_exp(x) / exp((double)x) - 1) < 3e-7);
    }
    assert_true(fmath_exp(0.0f) == 1.0f && fmath_exp(-INFINITY) == 0.0f);
    assert_true(isnan(fmath_exp(NAN)) && isfinite(fmath_exp(INFINITY)));
}

TEST(activations_follow_their_formulas) {
    for (int i = -30000; i <= 30000; i++) {
        double x = i / 256.0, inner = sqrt(2 / FMATH_PI) * (x + 0.044715 * x * x * x);
        double expected[] = {[ACTIVATION_NONE] = x,
                             [ACTIVATION_RELU] = fmax(x, 0),
                             [ACTIVATION_SILU] = x / (1 + exp(-x)),
                             [ACTIVATION_GELU_TANH] = x * (1 + tanh(inner)) / 2,
                             [ACTIVATION_GELU_ERF] = x * erfc(-x / sqrt(2)) / 2};
        for (size_t a = 0; a < COUNT_OF(expected); a++)
            require(fabs(fmath_activate((enum activation)a, (float)x) - expected[a]) <=
                    4e-7 * fabs(x));
    }
}

TEST(log_pow_sine_and_cosine_are_near_double_precision) {
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        double x = exp(40.0 * random_float(&seed)), angle = 2e9 * pow(random_float(&seed), 9);
        double exponent = random_float(&seed), sine, cosine;
        require(fabs(fmath_log(x) - log(x)) <= 1e-15 * (1 + fabs(log(x))));
        require(fabs(fmath_pow(x, exponent) / pow(x, exponent) - 1) < 1e-13);
        fmath_sincos(angle, &sine, &cosine);
        require(fabs(sine - sin(angle)) < 2e-13 && fabs(cosine - cos(angle)) < 2e-13);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exp_is_within_its_stated_error),
        cmocka_unit_test(activations_follow_their_formulas),
        cmocka_unit_test(log_pow_sine_and_cosine_are_near_double_precision),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
