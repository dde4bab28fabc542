/* The parts of speculation that need no model. */
#include "engine/draft/admission.h"
#include "engine/draft/drafter.h"
#include "engine/draft/governor.h"
#include "engine/draft/timings.h"

#include "support/unit.h"

#include <math.h>

#define assert_near(found, wanted, tolerance) assert_true(fabs((found) - (wanted)) <= (tolerance))

static void expect_admission(double (*step_time)(double n_rows), const size_t lengths[3],
                             double n_tokens, double rate) {
    struct proposal three[] = {{.n_drafts = 3, .confidences = {0.9f, 0.8f, 0.5f}},
                               {.n_drafts = 3, .confidences = {0.6f, 0.5f, 0.5f}},
                               {.n_drafts = 3, .confidences = {0.25f, 0.9f, 0.9f}}};
    struct candidate scratch[9];
    double seconds[10];
    for (size_t n = 0; n < COUNT_OF(seconds); n++)
        seconds[n] = step_time(3 + (double)n);
    struct admission found =
        admit_drafts((struct proposal *[]){three, three + 1, three + 2}, 3, 3, seconds, 9, scratch);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(three[i].n_verified, lengths[i]);
    assert_near(found.n_tokens, n_tokens, 1e-6);
    assert_near(found.n_tokens / found.seconds, rate, 1e-5);
}

static double gentle(double n_rows) {
    return 10 + 2 * n_rows;
}

static double in_stairs(double n_rows) {
    return 10 + 8 * ceil(n_rows / 4);
}

static double steep(double n_rows) {
    return 1 + 5 * n_rows;
}

TEST(the_scheduler_takes_the_best_prefix_even_past_a_fall) {
    expect_admission(gentle, (size_t[]){2, 1, 0}, 5.22, 0.23727);
    expect_admission(in_stairs, (size_t[]){3, 2, 0}, 5.88, 0.22615);
    expect_admission(steep, (size_t[]){0, 0, 0}, 3, 0.1875);
}

TEST(among_equals_the_shallower_draft_and_then_the_earlier_sequence_goes_first) {
    struct proposal two[] = {{.n_drafts = 2, .confidences = {1, 1}},
                             {.n_drafts = 2, .confidences = {1, 1}}};
    struct candidate scratch[4];
    admit_drafts((struct proposal *[]){two, two + 1}, 2, 2, (double[]){1, 1, 1, 1}, 3, scratch);
    assert_int_equal(two[0].n_verified, 2);
    assert_int_equal(two[1].n_verified, 1);
}

TEST(timings_interpolate_outlast_a_slow_step_and_expire) {
    struct timings timings = {0};
    double seconds[9];
    assert_false(timings_estimate(&timings, 1, 8, seconds));
    timings_add(&timings, 1, 1, 10);
    timings_add(&timings, 1, 1, 90);
    timings_add(&timings, 1, 5, 70);
    timings_add(&timings, 1, 5, 14);
    timings_add(&timings, 1, 5, 500);
    assert_true(timings_estimate(&timings, 1, 8, seconds));
    assert_near(seconds[0], 10, 1e-9);
    assert_near(seconds[2], 12, 0.5);
    assert_near(seconds[8], 18, 1.5);
    assert_false(timings_estimate(&timings, 5, 8, seconds)); /* five sequences are not five rows */
    for (size_t i = 0; i < 600; i++)
        timings_add(&timings, 1, 5, 14);
    assert_false(timings_estimate(&timings, 1, 8, seconds));
}

/* Returns the time that was saved, in plain steps. */
static double govern(struct governor *governor, size_t n_steps, double saved, size_t *n_drafting) {
    double total = 0;
    *n_drafting = 0;
    for (size_t i = 0; i < n_steps; i++) {
        bool drafts = !governor->is_resting;
        governor_tick(governor);
        if (drafts)
            governor_settle(governor, saved, 0);
        total += drafts ? saved : 0;
        *n_drafting += drafts;
    }
    return total;
}

TEST(a_useless_drafter_costs_under_a_hundredth_and_is_back_once_it_pays) {
    struct governor governor = {0};
    size_t n_drafting;
    assert_true(govern(&governor, 10000, -0.4, &n_drafting) > -100);
    assert_true(n_drafting > 10);
    govern(&governor, 1000, 0.2, &n_drafting);
    assert_true(n_drafting > 750);
    governor_settle(&governor, 0.2, 50); /* a long prompt to catch up with */
    assert_false(governor.is_resting);
}

/* Letters stand for tokens. */
static void expect_drafts(struct drafter *drafter, const char *text, const char *wanted) {
    isotile_error err;
    struct sequence sequence;
    require_ok(sequence_init(&sequence, &(int32_t){text[0]}, 1, 100, &err));
    for (size_t i = 1; text[i]; i++) {
        sequence_append(&sequence, text[i]);
        sequence.proposal = (struct proposal){sequence.n_tokens};
        struct draft_round round = {(struct sequence *[]){&sequence}, (size_t[]){4}, 1};
        require_ok(drafter->calls->propose(drafter, &round, &err));
    }
    char found[MAX_DRAFTS + 1] = "";
    for (size_t k = 0; k < sequence.proposal.n_drafts; k++)
        found[k] = (char)sequence.proposal.tokens[k];
    assert_string_equal(found, wanted);
    sequence_free(&sequence);
}

TEST(ngram_drafts_follow_the_longest_and_then_the_latest_match) {
    isotile_error err;
    struct drafter *drafter;
    require_ok(ngram_drafter_create(&drafter, &err));
    expect_drafts(drafter, "abcdefb", "");
    expect_drafts(drafter, "ab1234.ab5678,ab", "5678");
    expect_drafts(drafter, "xab1234.ab5678,xab", "1234");
    expect_drafts(drafter, "xyxy", "xyxy");
    expect_drafts(drafter, "zzz", "zzzz");
    drafter_destroy(drafter);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_scheduler_takes_the_best_prefix_even_past_a_fall),
        cmocka_unit_test(among_equals_the_shallower_draft_and_then_the_earlier_sequence_goes_first),
        cmocka_unit_test(timings_interpolate_outlast_a_slow_step_and_expire),
        cmocka_unit_test(a_useless_drafter_costs_under_a_hundredth_and_is_back_once_it_pays),
        cmocka_unit_test(ngram_drafts_follow_the_longest_and_then_the_latest_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
