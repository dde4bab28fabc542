/* Drafts change no bit, whether they are right, random or always wrong. */
#include "api/crowd.h"
#include "api/handles.h"

enum temper {
    PERFECT,
    SOMETIMES_WRONG,
    RANDOM,
    ALWAYS_WRONG
};

/* The toy model as its own drafter is perfect, apart from grammars. This spoils its drafts. */
static struct {
    enum temper temper;
    uint64_t seed;
    const struct drafter_calls *honest;
    struct drafter_calls calls;
} spoiler;

static isotile_status propose(struct drafter *drafter, struct draft_round *round,
                              isotile_error *err) {
    TRY(spoiler.honest->propose(drafter, round, err));
    for (size_t i = 0; i < round->n_sequences; i++) {
        struct proposal *proposal = &round->sequences[i]->proposal;
        for (int32_t *token = proposal->tokens; token < proposal->tokens + proposal->n_drafts;
             token++) {
            if (spoiler.temper == RANDOM) /* and now and then past the vocabulary */
                *token = (int32_t)random_below(&spoiler.seed, TOY_SIZE + 3);
            else if (spoiler.temper == ALWAYS_WRONG ||
                     (spoiler.temper == SOMETIMES_WRONG && random_below(&spoiler.seed, 4) == 0))
                *token = (*token + 1) % TOY_SIZE;
        }
    }
    return ISOTILE_OK;
}

static isotile_engine *drafting_engine(isotile_engine_options options, enum temper temper) {
    options.draft = toy_model();
    options.kv_bytes *= 2; /* the drafter has as much */
    isotile_engine *engine = toy_engine(options);
    struct drafter *drafter = engine->core->drafter;
    spoiler.temper = temper;
    spoiler.calls = *(spoiler.honest = drafter->calls);
    spoiler.calls.propose = propose;
    drafter->calls = &spoiler.calls;
    return engine;
}

struct outcome {
    struct digest digest;
    isotile_speculation counts;
};

static struct outcome run_job(isotile_engine *engine, struct job *job) {
    struct outcome outcome = {.counts.size = sizeof outcome.counts};
    submit(engine, job);
    while (advance(job))
        continue;
    isotile_request_get_speculation(job->request, &outcome.counts);
    outcome.digest = finish(job);
    return outcome;
}

/* 41 tokens: one from the prompt's step, and then 40. */
static struct outcome run_at(isotile_engine *engine, float temperature, const char *gbnf) {
    struct job job;
    make_job(engine, &job, 5);
    job.sampling.temperature = temperature;
    job.sampling.frequency_penalty = 0.25f;
    job.sampling.max_tokens = 41;
    job.gbnf = gbnf;
    return run_job(engine, &job);
}

TEST(a_lone_reply_keeps_its_bits_at_every_temperature) {
    isotile_engine *plain = toy_engine((isotile_engine_options){.draft = "none"});
    for (enum temper temper = PERFECT; temper <= ALWAYS_WRONG; temper++) {
        isotile_engine *engine =
            drafting_engine((isotile_engine_options){.draft_tokens = 4}, temper);
        for (int quarters = 0; quarters <= 6; quarters++) {
            struct outcome wanted = run_at(plain, (float)quarters / 4, NULL);
            struct outcome found = run_at(engine, (float)quarters / 4, NULL);
            assert_memory_equal(&found.digest, &wanted.digest, DIGEST_BYTES);
            assert_int_equal(wanted.counts.n_steps, 0);
            assert_int_equal(found.counts.n_steps + found.counts.n_accepted, 40);
            assert_int_equal(found.counts.n_verified, found.counts.n_drafted);
            if (temper == PERFECT) /* which shows that it has the target's noise and penalties */
                assert_int_equal(found.counts.n_steps, 8);
            if (temper == ALWAYS_WRONG)
                assert_int_equal(found.counts.n_accepted, 0);
        }
        isotile_engine_close(engine);
    }
    isotile_engine_close(plain);
}

TEST(every_drafter_keeps_the_bits_of_a_crowd) {
    static const isotile_engine_options crowds[] = {
        {.n_threads = 2, .draft_tokens = 5},
        {.n_threads = 1, .prefill_chunk = 7, .max_streams = 3, .draft_tokens = 16},
        {.n_threads = 1, .prefill_chunk = 33, .kv_bytes = 12 * PAGE_BYTES, .draft_tokens = 3},
        {.n_threads = 1, .kv_bytes = 20 * PAGE_BYTES, .max_streams = 8},
        {.n_threads = 1, .kv_bytes = 14 * PAGE_BYTES, .no_prefix_cache = true, .draft_tokens = 1}};
    struct digest expected[N_JOBS];
    uint64_t n_preemptions = 0, n_cached = 0, n_late = 0;
    const char *rounds = getenv("ISOTILE_TEST_ROUNDS");
    run_each_alone(expected);
    for (size_t i = 0; i < 7 * (rounds ? strtoul(rounds, NULL, 10) : 1); i++) {
        isotile_engine_options options = crowds[i % COUNT_OF(crowds)];
        size_t kind = i % 7; /* the tempers, n-gram twice, and again a mix of right and wrong */
        options.draft = "ngram";
        isotile_engine_stats stats = crowd(
            kind == 4 || kind == 5 ? toy_engine(options)
                                   : drafting_engine(options, kind == 6 ? SOMETIMES_WRONG : kind),
            expected, i);
        assert_true(stats.n_accepted <= stats.n_verified && stats.n_verified <= stats.n_drafted);
        assert_true(!options.draft_tokens || stats.n_verified > stats.n_accepted);
        n_preemptions += stats.n_preemptions;
        n_cached += stats.n_cached_tokens;
        n_late += stats.n_late_masks;
    }
    assert_true(n_preemptions > 0 && n_cached > 0 && n_late > 0);
}

TEST(a_draft_model_stays_perfect_after_a_cache_hit_and_through_preemption) {
    isotile_engine *engine = drafting_engine(
        (isotile_engine_options){.draft_tokens = 4, .kv_bytes = 12 * PAGE_BYTES}, PERFECT);
    struct job jobs[6];
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        make_job(engine, &jobs[i], 7 + i % 3 * 2);
        jobs[i].sampling.max_tokens = 100;
        jobs[i].sampling.keep_logits = false;
        jobs[i].sampling.seed = i;
        submit(engine, &jobs[i]);
    }
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        finish(&jobs[i]);
    isotile_engine_stats stats = idle_stats(engine);
    assert_true(stats.n_cached_tokens > 0 && stats.n_preemptions > 0 && stats.n_accepted > 300);
    assert_int_equal(stats.n_accepted, stats.n_verified);
    isotile_engine_close(engine);
}

TEST(text_that_a_grammar_forces_is_drafted_without_the_drafter) {
    static const char gbnf[] = "root ::= [a-c] \"0123456789\" [a-c] \"9876543210\"";
    isotile_engine *plain = toy_engine((isotile_engine_options){.draft = "none"});
    isotile_engine *engine =
        drafting_engine((isotile_engine_options){.draft_tokens = 5}, ALWAYS_WRONG);
    struct outcome wanted = run_at(plain, 1, gbnf), found = run_at(engine, 1, gbnf);
    assert_memory_equal(&found.digest, &wanted.digest, DIGEST_BYTES);
    assert_in_range(found.counts.n_accepted, 16, 20);
    isotile_engine_close(engine);
    isotile_engine_close(plain);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_reply_keeps_its_bits_at_every_temperature),
        cmocka_unit_test(every_drafter_keeps_the_bits_of_a_crowd),
        cmocka_unit_test(a_draft_model_stays_perfect_after_a_cache_hit_and_through_preemption),
        cmocka_unit_test(text_that_a_grammar_forces_is_drafted_without_the_drafter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
