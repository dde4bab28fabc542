#include "ops/fp8.h"

#include "support/unit.h"

TEST(known_values_have_their_codes) {
    static const struct {
        float value;
        uint8_t code;
    } cases[] = {{1, 0x38},       {500, 0x7e},      {17, 0x58},        {19, 0x5a},   {-0.3f, 0xaa},
                 {0x1p-9f, 0x01}, {0x1p-10f, 0x00}, {-INFINITY, 0xfe}, {-0.0f, 0x80}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(fp8_from_f32(cases[i].value), cases[i].code);
    assert_true(isnan(fp8_to_f32(fp8_from_f32(NAN))));
}

TEST(midpoints_go_to_the_even_code_and_the_rest_to_the_nearer) {
    for (uint8_t code = 0; code + 1 < FP8_NAN; code++) {
        float low = fp8_to_f32(code), middle = (low + fp8_to_f32(code + 1)) / 2;
        require(fp8_from_f32(low) == code && fp8_from_f32(-low) == (code | FP8_SIGN));
        require(fp8_from_f32(middle) == code + code % 2);
        require(fp8_from_f32(nextafterf(middle, 0)) == code);
        require(fp8_from_f32(nextafterf(middle, INFINITY)) == code + 1);
    }
}

/* What becomes of a value that is alone in its block. */
static float round_trip(float value) {
    char block[FP8_BLOCK_BYTES];
    fp8_encode_row(&value, 1, block);
    fp8_decode_row(block, 1, &value);
    return value;
}

TEST(a_block_may_be_zero_or_huge_and_damage_shows) {
    require(round_trip(0) == 0 && round_trip(0x1p-149f) == 0);
    require(round_trip(0x1.cp127f) == 0x1.cp127f);
    require(isnan(round_trip(INFINITY)) && isnan(round_trip(NAN)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_values_have_their_codes),
        cmocka_unit_test(midpoints_go_to_the_even_code_and_the_rest_to_the_nearer),
        cmocka_unit_test(a_block_may_be_zero_or_huge_and_damage_shows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
