#include "grammar/likeness.h"

#include "grammar/kit.h"

static uint32_t state_after(struct automaton *automaton, uint32_t state, const char *text) {
    for (; *text; text++)
        state = automaton_step(automaton, state, automaton->program->class_of[(uint8_t)*text]);
    require(state != STATE_DEAD);
    return state;
}

TEST(two_states_are_alike_up_to_the_first_plain_text_that_parts_them) {
    enum {
        MOST = 12,
        PLENTY = 1 << 20
    };
    static const struct {
        const char *source, *text, *other;
        size_t work_limit, length;
    } cases[] = {
        {"[a-c]{0,50}", "a", "abc", PLENTY, MOST},
        {"[a-c]{0,9}", "a", "abc", PLENTY, 6},
        {"[é語]{0,9}", "é", "語語語", PLENTY, 6},
        {"a{5}b", "a", "aa", PLENTY, 3},
        {"ab|ba", "a", "b", PLENTY, 0},
        {"a..語|b..誤", "a", "b", PLENTY, 2},     /* these differ in their last byte */
        {"ac*\\n|bc*\"", "a", "b", PLENTY, MOST}, /* and these in no plain character */
        {"[a-c]{0,50}", "a", "abc", 0, 0},
    };
    struct kit kit = kit_open();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct grammar_start start = kit_compile(&kit, cases[i].source);
        struct automaton automaton = {0};
        uint32_t first = automaton_init(&automaton, &start.grammar->program, start.entry);
        uint32_t one = state_after(&automaton, first, cases[i].text);
        uint32_t other = state_after(&automaton, first, cases[i].other);
        size_t limit = cases[i].work_limit;
        assert_int_equal(likeness_length(&automaton, one, other, MOST, limit), cases[i].length);
        assert_int_equal(likeness_length(&automaton, other, one, MOST, limit), cases[i].length);
        automaton_free(&automaton);
        grammar_release(start.grammar);
    }
    kit_close(&kit);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_states_are_alike_up_to_the_first_plain_text_that_parts_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
