#include "support/unit.h"

#include "base/json.h"

static const char *const samples[] = {
    "{\"a\": [1, -0, -0.0, 1.5e3, 2E-2, 1e+308, 4.9e-324, 1e-999], \"\": {\"b\": null}, \"a\": 2}",
    " [true,false,\t9223372036854775807,\r\n-9223372036854775808, 0.1234567890123456789012, []] ",
    "\"\\u00e9\\ud83e\\udd89 \\\"\\\\\\/\\b\\f\\n\\r\\t\\u0000\"",
    "\"s\xc3\xbc\xf0\x9f\xa6\x89\x7f\"",
    "{\"k\\u0001\": 179769313486231580793728971405303415079934132710037826936173778980.5e243}",
    "12",
};

/* As they are written, so that the order of members and the sign of a zero count. */
static void require_same(const json_t *ours, const json_t *theirs, const char *text) {
    char *one = json_to_text(ours, JSON_ENCODE_ANY), *other = json_dumps(theirs, JSON_ENCODE_ANY);
    if (strcmp(one ? one : "", other ? other : "") != 0)
        fail_msg("%s gives %s, and Jansson %s", text, one, other);
    free(one);
    free(other);
}

TEST(every_change_of_one_byte_is_read_as_jansson_reads_it) {
    static const char bytes[] = "\"\\/{}[]:,-+.019eEudn \n\x01\x80\xc3\xed\xff";
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        for (size_t at = 0, n_bytes = strlen(samples[i]); at < n_bytes; at++)
            for (size_t k = 0; k < sizeof bytes; k++) {
                char *text = strdup(samples[i]);
                text[at] = bytes[k]; /* the last one cuts the text short */
                json_t *ours = json_parse_or_null(text, strlen(text));
                json_t *theirs = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
                require_same(ours, theirs, text);
                json_decref(ours);
                json_decref(theirs);
                free(text);
            }
}

TEST(a_problem_has_its_kind_and_its_place) {
    static const struct {
        const char *text;
        enum json_flaw flaw;
        size_t offset;
    } cases[] = {
        {"{\"a\": [1, ", JSON_CUT_SHORT, 10},
        {"{\"a\": tr", JSON_CUT_SHORT, 6},
        {"{\"a\": \"b\\u00", JSON_CUT_SHORT, 8},
        {"{\"a\": 1,}", JSON_MALFORMED, 8},
        {"{\"a\": 1, \"a\": 2}", JSON_MALFORMED, 12},
        {"{\"\\u0000\": 1}", JSON_MALFORMED, 9},
        {"[1e99999999999999999999999]", JSON_NUMBER_TOO_LARGE, 26},
        {"[9223372036854775808]", JSON_NUMBER_TOO_LARGE, 20},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct json_problem problem;
        assert_null(json_tree_build(cases[i].text, strlen(cases[i].text),
                                    (struct json_rules){.refuses_repeated_keys = true}, &problem));
        assert_int_equal(problem.flaw, cases[i].flaw);
        assert_int_equal(problem.offset, cases[i].offset);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_change_of_one_byte_is_read_as_jansson_reads_it),
        cmocka_unit_test(a_problem_has_its_kind_and_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
