#include "support/unit.h"

#include "base/buf.h"

TEST(appends_follow_each_other_and_end_with_a_nul) {
    struct buf buf = {0};
    buf_append(&buf, NULL, 0);
    assert_string_equal(buf.data, "");
    buf_puts(&buf, "a");
    buf_putc(&buf, '\0');
    buf_printf(&buf, "%d%5000s", 42, "z");
    assert_int_equal(buf.size, 5004);
    assert_string_equal(buf.data + 5003, "z");
    buf_truncate(&buf, 3);
    buf_truncate(&buf, 9);
    assert_int_equal(buf.size, 3);
    assert_memory_equal(buf.data,
                        "a\0"
                        "4",
                        4);
    buf_free(&buf);
}

TEST(a_failure_lasts_until_the_buffer_is_taken) {
    struct buf buf = {0};
    buf_puts(&buf, "kept");
    assert_null(buf_extend(&buf, SIZE_MAX - 2));
    buf_puts(&buf, "dropped");
    assert_true(buf.failed);
    assert_string_equal(buf.data, "kept");
    assert_null(buf_take(&buf));

    char *text = buf_take(&buf);
    assert_string_equal(text, "");
    free(text);
}

TEST(an_array_keeps_its_items_whether_it_grows_or_not) {
    size_t *items = NULL, capacity = 0;
    for (size_t i = 0; i < 1000; i++) {
        require(ARRAY_RESERVE(items, capacity, i + 1) && items && capacity > i);
        items[i] = i;
    }
    assert_false(ARRAY_RESERVE(items, capacity, SIZE_MAX / 4));
    for (size_t i = 0; i < 1000; i++)
        assert_int_equal(items[i], i);
    free(items);
}

TEST(prefixes_and_suffixes_may_be_empty_or_too_long) {
    assert_true(str_starts_with("abc", "ab") && str_starts_with("", ""));
    assert_true(str_ends_with("abc", "bc") && str_ends_with("abc", ""));
    assert_false(str_starts_with("ab", "abc") || str_starts_with("abc", "bc"));
    assert_false(str_ends_with("bc", "abc") || str_ends_with("abc", "ab"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(appends_follow_each_other_and_end_with_a_nul),
        cmocka_unit_test(a_failure_lasts_until_the_buffer_is_taken),
        cmocka_unit_test(an_array_keeps_its_items_whether_it_grows_or_not),
        cmocka_unit_test(prefixes_and_suffixes_may_be_empty_or_too_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
