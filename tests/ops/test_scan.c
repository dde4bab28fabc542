#include "ops/arrays/arrays.h"

#include "ops/half.h"
#include "support/unit.h"

TEST(the_harmonic_series_has_the_bits_of_the_blocked_order) {
    static float sums[5000];
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        sums[i] = 1.0f / (float)(i + 1);
    scan_floats(sums, COUNT_OF(sums), sums);
    assert_int_equal(f32_bits(sums[15]), 0x40585dde);
    assert_int_equal(f32_bits(sums[1023]), 0x40f04b29);
    assert_int_equal(f32_bits(sums[1024]), 0x40f05327);
    assert_int_equal(f32_bits(sums[4999]), 0x4111831b);
}

TEST(sums_never_fall_and_ignore_later_input) {
    static float x[2100], whole[2100], part[2100];
    uint64_t seed = 2;
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = f32_from_bits(0x30000000 + (uint32_t)random_below(&seed, 0x10000000));
    scan_floats(x, COUNT_OF(x), whole);
    for (size_t n = 1; n < COUNT_OF(x); n++) {
        scan_floats(x, n, part);
        require(f32_bits(part[n - 1]) == f32_bits(whole[n - 1]) && whole[n] >= whole[n - 1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_harmonic_series_has_the_bits_of_the_blocked_order),
        cmocka_unit_test(sums_never_fall_and_ignore_later_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
