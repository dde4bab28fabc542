/* Who gets which rows, without a model. */
#include "engine/scheduler.h"

#include "support/unit.h"

enum {
    CHUNK = 512,
    MOST = 8192
};

static struct {
    struct scheduler scheduler;
    struct sequence sequences[12], *chosen[12];
    size_t n_sequences;
    struct step step;
    struct ticket tickets[MOST];
    int32_t arrays[8][MOST];
} world;

static void begin(struct sequence *sequence UNUSED) {
}

static int set_up(void **state UNUSED) {
    memset(&world, 0, sizeof world);
    world.scheduler =
        (struct scheduler){.max_streams = 4, .prefill_chunk = CHUNK, .chosen = world.chosen};
    scheduler_size_steps(&world.scheduler, MOST, 100);
    world.step = (struct step){.tokens = world.arrays[0],
                               .positions = world.arrays[1],
                               .page_starts = world.arrays[2],
                               .pages = world.arrays[3],
                               .output_rows = world.arrays[4],
                               .window_starts = world.arrays[5],
                               .floors = world.arrays[6],
                               .store_starts = world.arrays[7]};
    return page_pool_create(1000, 1000, &world.scheduler.pool, NULL);
}

static int tear_down(void **state UNUSED) {
    for (size_t i = 0; i < world.n_sequences; i++)
        sequence_free(&world.sequences[i]);
    page_pool_destroy(world.scheduler.pool);
    page_pool_destroy(world.scheduler.states.pool);
    return 0;
}

static struct sequence *add(size_t n_prompt, int32_t token, size_t n_before) {
    static const struct sequence_calls calls = {begin};
    static const _Atomic size_t never = SIZE_MAX;
    static int32_t prompt[MOST];
    isotile_error err;
    for (size_t i = 0; i < n_prompt; i++)
        prompt[i] = token;
    struct sequence *sequence = &world.sequences[world.n_sequences++];
    require_ok(sequence_init(sequence, prompt, n_prompt, MOST, &err));
    sequence->calls = &calls;
    sequence->hold_at = &never;
    scheduler_add(&world.scheduler, sequence, n_before);
    return sequence;
}

/* Returns the step's number of rows. */
static size_t run_step(void) {
    scheduler_choose(&world.scheduler);
    scheduler_fill(&world.scheduler, &world.step, world.tickets);
    for (size_t i = 0; i < world.step.count[STEP_OUTPUTS]; i++)
        sequence_append(world.tickets[i].sequence, 99);
    return world.step.count[STEP_ROWS];
}

TEST(a_long_prompt_goes_in_small_chunks_while_another_generates) {
    struct sequence *talker = add(5, 1, 0);
    run_step();
    add(4000, 2, 0);
    for (size_t i = 0; i < 10; i++)
        assert_int_equal(run_step(), 1 + CHUNK / 8);
    assert_int_equal(talker->n_tokens, 16);
    scheduler_remove(&world.scheduler, talker);
    assert_int_equal(run_step(), CHUNK);
}

TEST(a_short_prompt_overtakes_a_long_one_which_still_advances) {
    struct sequence *long_one = add(8000, 1, 0), *short_one = add(300, 2, 0);
    run_step();
    run_step();
    assert_int_equal(short_one->n_tokens, 301);
    assert_int_equal(long_one->n_computed, 2 * CHUNK - 300);
}

TEST(equal_prompts_that_arrive_together_are_computed_once) {
    for (size_t i = 0; i < 4; i++)
        add(1000, 1, 0);
    size_t n_rows = 0;
    while (world.sequences[3].n_tokens == 1000)
        n_rows += run_step();
    assert_in_range(n_rows, 1000, 1000 + 4 * 32);
    assert_int_equal(1000 - page_pool_available(world.scheduler.pool), 31 + 4);
}

TEST(a_later_request_gets_in_before_most_choices_of_a_large_one) {
    for (size_t i = 0; i < 10; i++)
        add(5, 1, i);
    run_step();
    struct sequence *late = add(5, 2, 0);
    scheduler_remove(&world.scheduler, &world.sequences[0]);
    scheduler_remove(&world.scheduler, &world.sequences[1]);
    run_step();
    assert_true(late->has_begun);
    assert_false(world.sequences[5].has_begun);
}

TEST(one_that_waits_for_a_slot_leaves_its_place_to_the_slots_holder) {
    static const _Atomic size_t at_once = 0;
    static struct delta_run run;
    struct states *states = &world.scheduler.states;
    *states = (struct states){NULL, world.scheduler.pool, KV_PAGE_TOKENS};
    isotile_error err;
    require_ok(page_pool_create(1, 1, &states->pool, &err));
    world.step.runs = &run;
    world.scheduler.max_streams = 1;
    struct sequence *first = add(5, 1, 0), *second = add(5, 2, 0);
    first->hold_at = &at_once;
    run_step();
    first->hold_at = second->hold_at;
    assert_int_equal(run_step(), 1);
    assert_int_equal(second->n_tokens, 7);
    scheduler_remove(&world.scheduler, second);
    assert_int_equal(run_step(), 5);
}

/* The scheduler sets the `end` of each sequence that it looks at. */
static void check_that_steps_ignore(struct sequence *waiting) {
    waiting->end = MOST;
    for (size_t i = 0; i < 100; i++)
        assert_true(run_step() > 0);
    assert_int_equal(waiting->end, MOST);
}

TEST(a_step_does_not_look_at_those_that_wait_for_a_place) {
    for (int32_t i = 0; i < 5; i++)
        add(5, i, 0);
    check_that_steps_ignore(&world.sequences[4]);
}

TEST(nor_at_those_behind_one_that_waits_for_memory) {
    page_pool_destroy(world.scheduler.pool);
    assert_int_equal(page_pool_create(6, 6, &world.scheduler.pool, NULL), ISOTILE_OK);
    for (int32_t i = 0; i < 4; i++)
        add(40, i, 0);
    check_that_steps_ignore(&world.sequences[3]);
    assert_true(world.scheduler.n_preemptions > 0);
}

TEST(the_line_keeps_its_order_whichever_leave) {
    struct sequence *late = add(5, 1, 2), *first = add(5, 1, 0), *middle = add(5, 1, 1);
    scheduler_remove(&world.scheduler, late);
    struct sequence *second = add(5, 1, 0), *last = add(5, 1, 1);
    scheduler_remove(&world.scheduler, middle);
    run_step();
    struct sequence *expected[] = {first, second, last};
    assert_int_equal(world.scheduler.n_chosen, COUNT_OF(expected));
    assert_memory_equal(world.chosen, expected, sizeof expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_long_prompt_goes_in_small_chunks_while_another_generates,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_short_prompt_overtakes_a_long_one_which_still_advances,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(equal_prompts_that_arrive_together_are_computed_once,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_later_request_gets_in_before_most_choices_of_a_large_one,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            one_that_waits_for_a_slot_leaves_its_place_to_the_slots_holder, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_step_does_not_look_at_those_that_wait_for_a_place, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(nor_at_those_behind_one_that_waits_for_memory, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_line_keeps_its_order_whichever_leave, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
