#include "support/unit.h"

#include "base/utf8.h"

TEST(every_character_survives_a_round_trip_and_every_cut_is_seen) {
    for (int32_t code = 0; code <= 0x10ffff; code = code == 0xd7ff ? 0xe000 : code + 1) {
        char bytes[4];
        int32_t decoded;
        size_t length = utf8_encode(code, bytes);
        require(utf8_decode(bytes, length, &decoded) == length && decoded == code);
        for (size_t cut = 1; cut < length; cut++)
            require(utf8_decode(bytes, cut, &decoded) == cut && decoded == UTF8_TRUNCATED);
    }
}

TEST(the_bytes_are_those_that_the_compiler_writes) {
    char bytes[4];
    assert_int_equal(utf8_encode(0xfc, bytes), strlen("ü"));
    assert_memory_equal(bytes, "ü", strlen("ü"));
    assert_int_equal(utf8_encode(0x20ac, bytes), strlen("€"));
    assert_memory_equal(bytes, "€", strlen("€"));
    assert_int_equal(utf8_encode(0x1f989, bytes), strlen("🦉"));
    assert_memory_equal(bytes, "🦉", strlen("🦉"));
}

TEST(broken_bytes_end_where_they_stop_being_a_possible_start) {
    static const struct {
        const char *text;
        size_t length;
    } cases[] = {
        {"\x80", 1},
        {"\xc0\x80", 1},         /* overlong */
        {"\xe0\x9f\xbf", 1},     /* overlong */
        {"\xf0\x8f\xbf\xbf", 1}, /* overlong */
        {"\xed\xa0\x80", 1},     /* a surrogate */
        {"\xf4\x90\x80\x80", 1}, /* past U+10FFFF */
        {"\xf5\x80", 1},
        {"\xe2\x82!", 2},
        {"\xf0\x9f\xa6!", 3},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int32_t code;
        assert_int_equal(utf8_decode(cases[i].text, strlen(cases[i].text), &code), cases[i].length);
        assert_true(code == UTF8_INVALID);
    }
}

TEST(the_valid_prefix_ends_before_the_first_fault) {
    assert_int_equal(utf8_valid_length("", 0), 0);
    assert_int_equal(utf8_valid_length("a\0ü", 4), 4);
    assert_int_equal(utf8_valid_length("a\0ü", 3), 2);
    assert_int_equal(utf8_valid_length("ü\xffü", 5), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_character_survives_a_round_trip_and_every_cut_is_seen),
        cmocka_unit_test(the_bytes_are_those_that_the_compiler_writes),
        cmocka_unit_test(broken_bytes_end_where_they_stop_being_a_possible_start),
        cmocka_unit_test(the_valid_prefix_ends_before_the_first_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
