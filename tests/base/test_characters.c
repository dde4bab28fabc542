/* base/ascii.h and base/digits.h, against the C library in its own locale. */
#include "support/unit.h"

#include "base/digits.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

TEST(each_class_and_digit_is_the_c_librarys) {
    for (int32_t c = -256; c < 0x400; c++) {
        char text[] = {(char)(c > 0 && c < 0x80 ? c : '?'), '\0'};
        assert_int_equal(ascii_is_digit(c), isdigit(text[0]) != 0);
        assert_int_equal(ascii_is_letter(c), isalpha(text[0]) != 0);
        assert_int_equal(ascii_is_one_of(c, "a\xe9"), c == 'a');
        assert_int_equal(ascii_digit_value(c), isalnum(text[0]) ? strtol(text, NULL, 36) : 36);
    }
    assert_int_equal(ascii_hex_byte("aF"), 0xaf);
    require(ascii_hex_byte("ag") < 0 && ascii_hex_byte("ga") < 0 && ascii_hex_byte("") < 0);
}

TEST(a_number_is_digits_alone_and_fits_its_limit) {
    static const char *const texts[] = {"0",
                                        "007",
                                        "18446744073709551615",
                                        "18446744073709551616",
                                        "184467440737095516150",
                                        "",
                                        "-1",
                                        "+1",
                                        " 1",
                                        "1 ",
                                        "1.0",
                                        "0x1"};
    uint64_t value;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        char *end;
        errno = 0;
        uint64_t wanted = strtoull(texts[i], &end, 10);
        bool is_number = isdigit(texts[i][0]) && errno == 0;
        require(digits_read(texts[i], &value) == (is_number ? end : NULL));
        require(!is_number || value == wanted);
        assert_int_equal(digits_parse(texts[i], UINT64_MAX, &value), is_number && !*end);
    }
    require(digits_parse("7", 7, &value) && !digits_parse("8", 7, &value));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_class_and_digit_is_the_c_librarys),
        cmocka_unit_test(a_number_is_digits_alone_and_fits_its_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
