#include "ops/half.h"

#include "support/unit.h"

#include <math.h>

/* Each value comes back, each midpoint goes to the even neighbour, and the rest to the nearer. */
static void check_rounding(float (*widen)(uint16_t), uint16_t (*narrow)(float), uint16_t infinity) {
    for (uint16_t code = 0; code + 1 < infinity; code++) {
        float low = widen(code), high = widen(code + 1), middle = low + (high - low) / 2;
        require(narrow(low) == code && narrow(-low) == (code | 0x8000));
        require(narrow(middle) == code + code % 2);
        require(narrow(nextafterf(middle, 0)) == code);
        require(narrow(nextafterf(middle, INFINITY)) == code + 1);
    }
    assert_int_equal(narrow(INFINITY), infinity);
    assert_true(isnan(widen(narrow(f32_from_bits(F32_INFINITY_BITS + 1)))));
}

TEST(every_f16_has_its_ieee_value) {
    for (int code = 0; code < 0x7c00; code++) {
        int exponent = code >> 10, fraction = code & 1023;
        double value = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
        require(f16_to_f32((uint16_t)code) == value);
    }
}

TEST(both_formats_round_to_nearest_even) {
    check_rounding(f16_to_f32, f16_from_f32, 0x7c00);
    check_rounding(bf16_to_f32, bf16_from_f32, 0x7f80);
}

TEST(f16_overflows_or_saturates_as_asked) {
    assert_int_equal(f16_from_f32(65519.0f), 0x7bff);
    assert_int_equal(f16_from_f32(65520.0f), 0x7c00);
    assert_int_equal(f16_from_f32_saturating(-1e30f), 0xfbff);
    assert_int_equal(f16_from_f32_saturating(-0.0f), 0x8000);
    assert_true(isnan(f16_to_f32(f16_from_f32_saturating(INFINITY))));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_f16_has_its_ieee_value),
        cmocka_unit_test(both_formats_round_to_nearest_even),
        cmocka_unit_test(f16_overflows_or_saturates_as_asked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
