#include "ops/sample.h"

#include "support/unit.h"

enum {
    N_VOCAB = 6,
    N_DRAWS = 20000
};

static const float chances[N_VOCAB] = {0.15f, 0.4f, 0.02f, 0.25f, 0.1f, 0.08f};
static const struct sample_settings plain = {
    .forced_token = -1, .temperature = 1, .top_p = 1, .repetition_penalty = 1};

static struct sample_result draw(const float *logits, struct sample_settings settings,
                                 const struct sample_adjustment *adjustments) {
    struct sample_result result;
    uint64_t scratch[64];
    struct op op = {OP_SAMPLE};
    op.in[SAMPLE_LOGITS] = tensor_matrix((void *)logits, DTYPE_F32, 1, N_VOCAB);
    op.in[SAMPLE_SETTINGS] = tensor_matrix(&settings, DTYPE_U8, 1, sizeof settings);
    op.in[SAMPLE_ADJUSTMENTS] =
        tensor_matrix((void *)adjustments, DTYPE_U8, 1, sizeof *adjustments);
    op.out[0] = tensor_matrix(&result, DTYPE_U8, 1, sizeof result);
    require(op_scratch_bytes(&op) <= sizeof scratch);
    op_table[OP_SAMPLE].definition(&op, 0, 1, scratch);
    return result;
}

/* A chi-squared test against the chances of the tokens marked in `kept`, at p = 1e-4. */
static void check_distribution(struct sample_settings settings, const char *kept) {
    float logits[N_VOCAB];
    double weights[N_VOCAB], total = 0, counts[N_VOCAB] = {0}, statistic = 0;
    for (size_t t = 0; t < N_VOCAB; t++) {
        logits[t] = logf(chances[t]) + 7;
        total += weights[t] = kept[t] == 'x' ? pow(chances[t], 1.0 / settings.temperature) : 0;
    }
    for (uint32_t i = 0; i < N_DRAWS; i++) { /* neighbouring seeds and positions, as in real use */
        settings.seed = i % 100;
        settings.position = i / 100;
        struct sample_result result = draw(logits, settings, NULL);
        require(kept[result.token] == 'x');
        require(fabsf(result.logprob - logf(chances[result.token])) < 1e-5f);
        counts[result.token]++;
    }
    for (size_t t = 0; t < N_VOCAB; t++) {
        double expected = N_DRAWS * weights[t] / total;
        statistic += expected > 0 ? pow(counts[t] - expected, 2) / expected : 0;
    }
    assert_true(statistic < 25.7);
}

TEST(tokens_follow_the_softmax_at_each_temperature) {
    struct sample_settings settings = plain;
    check_distribution(settings, "xxxxxx");
    settings.temperature = 0.6f;
    check_distribution(settings, "xxxxxx");
    settings.temperature = 3;
    check_distribution(settings, "xxxxxx");
}

TEST(filters_apply_in_order_and_top_p_keeps_the_token_that_crosses) {
    struct sample_settings settings = plain;
    settings.top_p = 0.7f;
    check_distribution(settings, "xx.x..");
    settings.top_k = 3; /* now 0.65 of 0.8 is enough */
    check_distribution(settings, ".x.x..");
    settings = plain;
    settings.min_p = 0.22f;
    check_distribution(settings, "xx.xx.");
}

TEST(ties_go_to_the_lower_id) {
    const float logits[N_VOCAB] = {-1, -0.0f, 0.0f, 0.0f, -1, -1};
    struct sample_settings greedy = plain, top = plain;
    greedy.temperature = 0;
    top.top_k = 1;
    assert_int_equal(draw(logits, greedy, NULL).token, 1);
    assert_int_equal(draw(logits, top, NULL).token, 1);
}

TEST(penalties_count_the_prompt_and_the_reply_as_documented) {
    const float logits[N_VOCAB] = {4, 3, -9, -9, -9, -9};
    const struct sample_adjustment in_prompt = {0, .n_in_prompt = 5}, twice = {0, .n_in_reply = 2};
    struct sample_settings settings = plain;
    settings.temperature = 0;
    settings.n_adjustments = 1;
    settings.presence_penalty = settings.frequency_penalty = 0.4f;
    assert_int_equal(draw(logits, settings, &in_prompt).token, 0);
    assert_int_equal(draw(logits, settings, &twice).token, 1);
    settings.repetition_penalty = 1.5f;
    assert_int_equal(draw(logits, settings, &in_prompt).token, 1);
    assert_int_equal(draw(logits, settings, &(struct sample_adjustment){4, 100}).token, 4);
}

TEST(a_row_with_a_nan_or_without_a_finite_maximum_fails) {
    const float with_nan[N_VOCAB] = {1, 2, NAN}, with_infinity[N_VOCAB] = {1, INFINITY};
    assert_int_equal(draw(with_nan, plain, NULL).token, SAMPLE_FAILED);
    assert_int_equal(draw(with_infinity, plain, NULL).token, SAMPLE_FAILED);
}

TEST(the_noise_has_the_tail_that_rare_tokens_need) {
    size_t n_above = 0, n_tokens = 1 << 21;
    struct sample_key key = sample_key(&plain);
    for (size_t t = 0; t < n_tokens; t++) {
        float noise = sample_noise(key, t);
        require(noise > -2.82f && noise < 22.88f);
        n_above += noise > 8;
    }
    assert_in_range(n_above, 620, 790); /* 2^21 / e^8 is 703 */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_follow_the_softmax_at_each_temperature),
        cmocka_unit_test(filters_apply_in_order_and_top_p_keeps_the_token_that_crosses),
        cmocka_unit_test(ties_go_to_the_lower_id),
        cmocka_unit_test(penalties_count_the_prompt_and_the_reply_as_documented),
        cmocka_unit_test(a_row_with_a_nan_or_without_a_finite_maximum_fails),
        cmocka_unit_test(the_noise_has_the_tail_that_rare_tokens_need),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
