#include "support/unit.h"

#include "base/path.h"

TEST(a_path_stays_inside_only_if_every_component_goes_down) {
    static const char *const inside[] = {"a", "a/b c.gguf", ".hidden", "...", "a..b/..c"};
    static const char *const outside[] = {"", "/a", "..", "a/../../b", "a/.", "a//b", "a/", "a\n"};
    for (size_t i = 0; i < COUNT_OF(inside); i++)
        assert_true(path_stays_inside(inside[i]));
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        assert_false(path_stays_inside(outside[i]));
}

TEST(one_part_of_a_split_leads_to_the_others) {
    const char *path = "q/m-00002-of-00012.gguf";
    struct path_part part;
    require(path_parse_part(path, &part) && part.number == 2 && part.n_parts == 12);
    char *last = path_of_part(path, &part, part.n_parts);
    assert_string_equal(last, "q/m-00012-of-00012.gguf");
    assert_string_equal(path_name(last), last + 2);
    free(last);
}

TEST(other_names_are_no_parts) {
    static const char *const names[] = {"m.gguf", "m-00000-of-00002.gguf", "m-00003-of-00002.gguf",
                                        "m-0000x-of-00002.gguf", "m-00001-of-00002.safetensors"};
    struct path_part part;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_false(path_parse_part(names[i], &part));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_stays_inside_only_if_every_component_goes_down),
        cmocka_unit_test(one_part_of_a_split_leads_to_the_others),
        cmocka_unit_test(other_names_are_no_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
