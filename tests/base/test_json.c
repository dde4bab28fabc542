#include "support/unit.h"

#include "base/json.h"

#include <unistd.h>

static isotile_status read_text(const char *text, json_t **object, isotile_error *err) {
    return json_read_object(scratch_file("config.json", text, strlen(text)), object, err);
}

TEST(strict_json_is_of_any_type_and_may_hold_nul) {
    isotile_error err;
    json_t *value;
    require_ok(json_parse("\"a\\u0000b\" and more", 10, "it", &value, &err));
    assert_int_equal(json_string_length(value), 3);
    json_decref(value);
    require_error(json_parse("[\nNaN]", 6, "the request", &value, &err), ISOTILE_ERR_FORMAT,
                  "line 2");
    require_error(json_parse(NULL, 0, "the request", &value, &err), ISOTILE_ERR_FORMAT,
                  "the request");
}

TEST(what_python_writes_is_accepted_and_the_rest_stays_exact) {
    isotile_error err;
    json_t *object;
    require_ok(read_text("\xef\xbb\xbf{\"huge\": 1000000000000000019884624838656, \"nan\": NaN,"
                         "\"low\":-Infinity, \"most\": 9223372036854775807,"
                         "\"text\": \"\\\" NaN 1000000000000000019884624838656\"}",
                         &object, &err));
    assert_true(json_real_value(json_member(object, "huge")) == 1e30);
    assert_true(json_integer_value(json_member(object, "most")) == INT64_MAX);
    assert_true(json_is_null(json_object_get(object, "nan")));
    assert_null(json_member(object, "low"));
    assert_string_equal(json_string_value(json_member(object, "text")),
                        "\" NaN 1000000000000000019884624838656");
    json_decref(object);
}

TEST(a_broken_file_is_refused_by_its_path) {
    static const char *const texts[] = {"", "[]", "{\"a\": \"b\\", "{\"a\": 1,}", "{\"a\": NaNa}"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        isotile_error err;
        json_t *object;
        require_error(read_text(texts[i], &object, &err), ISOTILE_ERR_FORMAT, "config.json");
        assert_null(object);
    }
}

TEST(an_optional_file_may_be_absent_but_not_a_dangling_link) {
    isotile_error err;
    json_t *object;
    require_ok(json_read_optional(scratch_path("."), "link.json", &object, &err));
    assert_null(object);
    assert_null(json_member(object, "key"));
    require(symlink("nowhere", scratch_path("link.json")) == 0);
    require_error(json_read_optional(scratch_path("."), "link.json", &object, &err),
                  ISOTILE_ERR_NOT_FOUND, "link.json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strict_json_is_of_any_type_and_may_hold_nul),
        cmocka_unit_test(what_python_writes_is_accepted_and_the_rest_stays_exact),
        cmocka_unit_test(a_broken_file_is_refused_by_its_path),
        cmocka_unit_test(an_optional_file_may_be_absent_but_not_a_dangling_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
