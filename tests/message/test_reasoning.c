#include "message/reasoning.h"
#include "support/unit.h"

struct parts {
    struct buf thought, answer;
};

/* Cuts the text after each byte whose bit in `cuts` is set. */
static struct parts part(const char *prompt, const char *text, uint64_t cuts, bool ends_apart) {
    struct parts parts = {0};
    buf_puts(&parts.thought, "");
    buf_puts(&parts.answer, "");
    struct reasoning reasoning;
    reasoning_init(&reasoning, reasoning_read_text(prompt, strlen(prompt)).open, any_thought);
    size_t n_bytes = strlen(text), start = 0;
    for (size_t end = 1; end <= n_bytes; end++) {
        if (end < n_bytes ? cuts >> end % 64 & 1 : ends_apart) {
            reasoning_add(&reasoning, text + start, end - start, false, &parts.thought,
                          &parts.answer);
            start = end;
        }
    }
    reasoning_add(&reasoning, text + start, n_bytes - start, true, &parts.thought, &parts.answer);
    reasoning_free(&reasoning);
    return parts;
}

static void parts_free(struct parts *parts) {
    buf_free(&parts->thought);
    buf_free(&parts->answer);
}

static void check_cuts(const char *prompt, const char *text, uint64_t cuts, const char *thought,
                       const char *answer) {
    for (int ends_apart = 0; ends_apart < 2; ends_apart++) {
        struct parts parts = part(prompt, text, cuts, ends_apart);
        assert_string_equal(parts.thought.data, thought);
        assert_string_equal(parts.answer.data, answer);
        parts_free(&parts);
    }
}

/* Whole, byte by byte, and with every one or two cuts. */
static void check(const char *prompt, const char *text, const char *thought, const char *answer) {
    check_cuts(prompt, text, UINT64_MAX, thought, answer);
    for (size_t i = 0; i <= strlen(text); i++)
        for (size_t j = 0; j <= i; j++)
            check_cuts(prompt, text, UINT64_C(1) << i % 64 | UINT64_C(1) << j % 64, thought,
                       answer);
}

TEST(a_block_at_the_start_is_the_thought) {
    check("", "\n<think>\na\n\nb \n</think>\n\nc\n", "a\n\nb", "c\n");
    check("", "[THINK]a</think>b[/THINK]c", "a</think>b", "c");
    check("", "<seed:think>a</seed:think>b", "a", "b");
    check("", "<think>\n\n</think>\n\na", "", "a");
    check("", "<think>a<</thin</think>b</think>", "a<</thin", "b</think>");
}

TEST(other_text_is_the_answer_with_all_its_white_space) {
    static const char *const texts[] = {
        "", " \n", " a ", "<thin", " <thing>", "</think>a", "a<think>b</think>c"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        check("", texts[i], "", texts[i]);
}

TEST(a_thought_that_is_cut_off_keeps_its_text) {
    check("", "<think>", "", "");
    check("", "<think>a \n", "a", "");
    check("", "<think>a </thi", "a </thi", "");
}

TEST(only_the_end_of_a_prompt_opens_a_block) {
    check("bot: <think>\n", "a</think>b", "a", "b");
    check("[THINK]", "a[/THINK]b", "a", "b");
    check("bot: <think>\n\n</think>\n\n", "a", "", "a");
    check("What is <think> for?", "a", "", "a");
    check("k>", "a", "", "a");
}

TEST(any_cutting_of_any_text_gives_the_same_parts) {
    static const char *const words[] = {"<think>", "</think>", "[THINK]", "[/THINK]", "<", "</",
                                        "think>",  " ",        "\n",      "a",        "["};
    uint64_t seed = 1;
    for (size_t round = 0; round < 20000; round++) {
        const char *prompt = round % 3 ? "" : "<think>";
        struct buf text = {0};
        for (size_t n = 1 + random_below(&seed, 8); n > 0; n--)
            buf_puts(&text, words[random_below(&seed, COUNT_OF(words))]);
        require(text.data);
        struct parts whole = part(prompt, text.data, 0, false);
        check_cuts(prompt, text.data, random_u64(&seed), whole.thought.data, whole.answer.data);
        parts_free(&whole);
        buf_free(&text);
    }
}

TEST(a_marker_is_awaited_only_where_it_would_count) {
    static const struct {
        const char *before, *awaited;
    } cases[] = {{"", "<think>"},          {" \n", "<think>"}, {"<think>", "</think>"},
                 {"<think>a", "</think>"}, {"<th", ""},        {"[THINK]", ""},
                 {"<think></think>", ""},  {"a", ""}};
    static const char *const markers[] = {"<think>", "</think>", "<s>"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct parts parts = {0};
        struct reasoning reasoning;
        reasoning_init(&reasoning, NULL, any_thought);
        reasoning_add(&reasoning, cases[i].before, strlen(cases[i].before), false, &parts.thought,
                      &parts.answer);
        for (size_t m = 0; m < COUNT_OF(markers); m++)
            assert_int_equal(reasoning_awaits(&reasoning, markers[m], strlen(markers[m])),
                             strcmp(markers[m], cases[i].awaited) == 0);
        reasoning_free(&reasoning);
        parts_free(&parts);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_at_the_start_is_the_thought),
        cmocka_unit_test(other_text_is_the_answer_with_all_its_white_space),
        cmocka_unit_test(a_thought_that_is_cut_off_keeps_its_text),
        cmocka_unit_test(only_the_end_of_a_prompt_opens_a_block),
        cmocka_unit_test(any_cutting_of_any_text_gives_the_same_parts),
        cmocka_unit_test(a_marker_is_awaited_only_where_it_would_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
