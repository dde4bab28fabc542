#include "support/unit.h"

#include "base/utf8.h"

TEST(a_message_is_one_printable_line) {
    isotile_error err;
    error_write(&err, ISOTILE_ERR_IO, "%s", "a\nb\x1b[0m \xff \xc2\x9b ü");
    assert_string_equal(err.message, "a b?[0m ? ?? ü");
}

TEST(a_long_message_is_cut_to_valid_text) {
    isotile_error err;
    for (int width = 1014; width < 1022; width++) {
        error_write(&err, ISOTILE_ERR_IO, "%*s🦉🦉", width, "");
        assert_int_equal(strlen(err.message), sizeof err.message - 1);
        assert_int_equal(utf8_valid_length(err.message, strlen(err.message)), strlen(err.message));
    }
}

TEST(a_prefix_keeps_the_status_and_the_message) {
    isotile_error err;
    assert_int_equal(error_set(&err, ISOTILE_ERR_FORMAT, "100%% wrong"), ISOTILE_ERR_FORMAT);
    error_prefix(&err, "line %d", 3);
    assert_int_equal(err.status, ISOTILE_ERR_FORMAT);
    assert_string_equal(err.message, "line 3: 100% wrong");
}

TEST(the_error_may_be_null) {
    error_prefix(NULL, "ignored");
    assert_int_equal(error_no_memory(NULL), ISOTILE_ERR_MEMORY);
}

TEST(sizes_read_as_people_write_them) {
    assert_string_equal(human_size(999).text, "999 bytes");
    assert_string_equal(human_size(1000).text, "1.0 kB");
    assert_string_equal(human_size(999999).text, "999.9 kB");
    assert_string_equal(human_size(1234567890).text, "1.2 GB");
    assert_string_equal(human_size(UINT64_MAX).text, "18.4 EB");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_is_one_printable_line),
        cmocka_unit_test(a_long_message_is_cut_to_valid_text),
        cmocka_unit_test(a_prefix_keeps_the_status_and_the_message),
        cmocka_unit_test(the_error_may_be_null),
        cmocka_unit_test(sizes_read_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
