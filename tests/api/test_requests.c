/* Requests through the public header: one behaviour at a time. */
#include "api/job.h"

#include <fenv.h>
#include <math.h>

static const isotile_engine_options plainest = {
    .isa = "scalar", .n_threads = 1, .no_prefix_cache = true};

TEST(a_repeated_prompt_comes_from_the_cache_in_whole_pages) {
    isotile_engine *engine = toy_engine((isotile_engine_options){0});
    struct digest cold = run_alone(engine, 8);
    struct job job;
    open_job(engine, &job, 8);
    advance(&job);
    assert_int_equal(job.n_prompt, 129);
    assert_int_equal(isotile_request_cached_tokens(job.request), 128);
    struct digest warm = finish(&job);
    assert_memory_equal(&cold, &warm, sizeof cold);
    isotile_engine_close(engine);
}

static size_t cached_tokens(isotile_engine *engine, const char *salt) {
    struct job job;
    make_job(engine, &job, 8);
    job.sampling.cache_salt = salt;
    submit(engine, &job);
    advance(&job);
    size_t n_cached = isotile_request_cached_tokens(job.request);
    finish(&job);
    return n_cached;
}

TEST(only_requests_with_the_same_salt_share_pages) {
    isotile_engine *engine = toy_engine((isotile_engine_options){0});
    assert_int_equal(cached_tokens(engine, NULL), 0);
    assert_int_equal(cached_tokens(engine, "north"), 0);
    assert_int_equal(cached_tokens(engine, "south"), 0);
    assert_int_equal(cached_tokens(engine, "north"), 128);
    isotile_engine_close(engine);
    engine = toy_engine(plainest);
    assert_int_equal(cached_tokens(engine, NULL) + cached_tokens(engine, NULL), 0);
    isotile_engine_close(engine);
}

TEST(choices_differ_share_the_prompts_pages_and_begin_with_the_seeds_own_reply) {
    /* Room for the prompt once, and two pages for each choice. */
    isotile_engine *engine = toy_engine(
        (isotile_engine_options){.kv_bytes = (4 + 3 * 3) * PAGE_BYTES, .no_prefix_cache = true});
    struct job alone, three;
    make_job(engine, &alone, 8);
    alone.sampling.temperature = 1;
    make_job(engine, &three, 8);
    three.sampling.temperature = 1;
    three.sampling.n_choices = 3;
    submit(engine, &alone);
    finish(&alone);
    uint64_t n_steps = idle_stats(engine).n_steps;
    submit(engine, &three);
    finish(&three);
    assert_memory_equal(&three.digests[0], &alone.digests[0], DIGEST_BYTES);
    assert_memory_not_equal(&three.digests[0], &three.digests[1], DIGEST_BYTES);
    assert_memory_not_equal(&three.digests[1], &three.digests[2], DIGEST_BYTES);
    assert_in_range(idle_stats(engine).n_steps - n_steps, n_steps, n_steps + 2); /* side by side */
    isotile_engine_close(engine);
}

TEST(scoring_a_reply_gives_the_logprobs_that_sampling_gave) {
    isotile_error err;
    isotile_engine *engine = toy_engine((isotile_engine_options){0});
    struct job job;
    isotile_output output = {sizeof output};
    float sampled[TOY_CONTEXT] = {0};
    make_job(engine, &job, 10);
    job.sampling.top_logprobs = 3;
    size_t n_prompt = job.n_prompt;
    submit(engine, &job);
    while (isotile_request_wait(job.request, -1) == ISOTILE_REQUEST_READY) {
        require_ok(isotile_request_next(job.request, &output, &err));
        size_t n_better = 0;
        for (size_t t = 0; t < TOY_SIZE; t++)
            n_better += output.logits[t] > output.logits[output.token];
        assert_int_equal(output.rank, n_better + 1);
        require(output.n_top == 3 && output.top[0].logprob >= output.top[1].logprob);
        require(output.rank > 3 || output.top[output.rank - 1].token == output.token);
        sampled[job.n_prompt] = output.logprob;
        job.prompt[job.n_prompt++] = output.token;
    }
    isotile_request_close(job.request);

    job.sampling.score_prompt = job.sampling.prompt_only = true; /* the cache has all of it now */
    submit(engine, &job);
    for (size_t i = 1; i < job.n_prompt; i++) {
        require_ok(isotile_request_next(job.request, &output, &err));
        require(output.is_prompt && output.token == job.prompt[i]);
        require(i < n_prompt || output.logprob == sampled[i]);
    }
    assert_int_equal(isotile_request_wait(job.request, -1), ISOTILE_REQUEST_DONE);
    isotile_request_close(job.request);
    isotile_engine_close(engine);
}

TEST(min_tokens_holds_off_the_end_token) {
    isotile_error err;
    isotile_engine *engine = toy_engine(plainest);
    isotile_sampling sampling;
    isotile_sampling_init(engine, &sampling, sizeof sampling);
    sampling.bias_tokens = (const int32_t[]){EOS};
    sampling.bias_values = (const float[]){100};
    sampling.n_bias = 1;
    sampling.min_tokens = 5;
    isotile_request *request;
    isotile_output output = {sizeof output};
    require_ok(isotile_request_open(engine, (const int32_t[]){BOS}, 1, &sampling, &request, &err));
    for (size_t i = 0; i <= 5; i++) {
        require_ok(isotile_request_next(request, &output, &err));
        assert_int_equal(output.token == EOS, i == 5);
    }
    assert_int_equal(output.finish, ISOTILE_FINISH_STOP);
    isotile_request_close(request);
    isotile_engine_close(engine);
}

TEST(unread_logits_pause_their_request_and_block_no_other) {
    isotile_engine *engine = toy_engine(
        (isotile_engine_options){.context = 384, .kv_bytes = 12 * PAGE_BYTES, .max_streams = 1});
    struct job unread, other;
    make_job(engine, &unread, 2);
    unread.sampling.max_tokens = 300;
    submit(engine, &unread);
    open_job(engine, &other, 12);
    finish(&other);
    isotile_engine_stats stats = {sizeof stats};
    isotile_engine_get_stats(engine, &stats);
    assert_in_range(stats.n_generated_tokens, 128, 250);
    struct digest paused = finish(&unread);
    submit(engine, &unread);
    struct digest unpaused = finish(&unread);
    assert_memory_equal(&paused, &unpaused, sizeof paused);
    isotile_engine_close(engine);
}

TEST(the_callers_rounding_mode_is_ignored_and_kept) {
    isotile_engine *engine = toy_engine(plainest);
    struct digest expected = run_alone(engine, 5);
    isotile_engine_close(engine);
    const char *folder = toy_model();
    isotile_error err;
    fesetround(FE_UPWARD);
    require_ok(isotile_engine_open(folder, NULL, &engine, &err));
    struct digest found = run_alone(engine, 5);
    isotile_engine_close(engine);
    volatile float tiny = 1e-20f, sum = 1.0f + tiny;
    fesetround(FE_TONEAREST);
    assert_true(sum > 1.0f);
    assert_memory_equal(&found, &expected, sizeof found);
}

TEST(an_interrupted_request_goes_on_unchanged) {
    isotile_error err;
    isotile_engine *engine = toy_engine(plainest);
    struct digest expected = run_alone(engine, 3);
    struct job job;
    isotile_output output = {sizeof output};
    open_job(engine, &job, 3);
    advance(&job);
    isotile_engine_interrupt(engine);
    require_error(isotile_request_next(job.request, &output, &err), ISOTILE_ERR_CANCELLED,
                  "interrupted");
    struct digest found = finish(&job);
    assert_memory_equal(&found, &expected, sizeof found);
    isotile_engine_close(engine);
}

TEST(a_reply_ends_where_the_context_does) {
    isotile_error err;
    isotile_engine *engine = toy_engine((isotile_engine_options){.context = 10});
    const int32_t prompt[10] = {BOS, T, O};
    isotile_request *request;
    isotile_output output = {sizeof output};
    isotile_sampling sampling;
    isotile_sampling_init(engine, &sampling, sizeof sampling);
    sampling.ignore_eos = true;
    require_error(isotile_request_open(engine, prompt, 10, &sampling, &request, &err),
                  ISOTILE_ERR_CONTEXT, "has 10 tokens but the context holds 10");
    require_ok(isotile_request_open(engine, prompt, 7, &sampling, &request, &err));
    for (size_t i = 0; i < 3; i++) {
        require_ok(isotile_request_next(request, &output, &err));
        assert_int_equal(output.finish, i < 2 ? ISOTILE_FINISH_NONE : ISOTILE_FINISH_LENGTH);
    }
    require_error(isotile_request_next(request, &output, &err), ISOTILE_ERR_INVALID, "has ended");
    isotile_request_close(request);
    isotile_engine_close(engine);
}

TEST(bad_requests_are_refused_by_name) {
    isotile_error err;
    isotile_engine *engine = toy_engine(plainest);
    const int32_t prompt[] = {BOS, TOY_SIZE};
    isotile_request *request;
    isotile_sampling sampling;
    isotile_sampling_init(engine, &sampling, sizeof sampling);
    require_error(isotile_request_open(engine, prompt, 0, NULL, &request, &err),
                  ISOTILE_ERR_INVALID, "empty");
    require_error(isotile_request_open(engine, prompt, 2, NULL, &request, &err),
                  ISOTILE_ERR_INVALID, "token id 267");
    sampling.temperature = NAN;
    require_error(isotile_request_open(engine, prompt, 1, &sampling, &request, &err),
                  ISOTILE_ERR_INVALID, "temperature");
    isotile_engine_close(engine);
}

TEST(structs_of_older_and_newer_headers_work) {
    isotile_error err;
    isotile_engine *engine;
    struct {
        isotile_engine_options known;
        uint64_t later;
    } newer = {{.size = sizeof newer, .context = 64}};
    require_ok(isotile_engine_open(toy_model(), &newer.known, &engine, &err));
    isotile_engine_info older = {.size = offsetof(isotile_engine_info, n_vocab), .n_vocab = 1};
    isotile_engine_get_info(engine, &older);
    assert_int_equal(older.context, 64);
    assert_int_equal(older.n_vocab, 1);
    isotile_engine_close(engine);

    newer.later = 1;
    require_error(isotile_engine_open(toy_model(), &newer.known, &engine, &err),
                  ISOTILE_ERR_UNSUPPORTED, "update the library");
    newer.known.size = 0;
    require_error(isotile_engine_open(toy_model(), &newer.known, &engine, &err),
                  ISOTILE_ERR_INVALID, "sizeof");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeated_prompt_comes_from_the_cache_in_whole_pages),
        cmocka_unit_test(only_requests_with_the_same_salt_share_pages),
        cmocka_unit_test(choices_differ_share_the_prompts_pages_and_begin_with_the_seeds_own_reply),
        cmocka_unit_test(scoring_a_reply_gives_the_logprobs_that_sampling_gave),
        cmocka_unit_test(min_tokens_holds_off_the_end_token),
        cmocka_unit_test(unread_logits_pause_their_request_and_block_no_other),
        cmocka_unit_test(the_callers_rounding_mode_is_ignored_and_kept),
        cmocka_unit_test(an_interrupted_request_goes_on_unchanged),
        cmocka_unit_test(a_reply_ends_where_the_context_does),
        cmocka_unit_test(bad_requests_are_refused_by_name),
        cmocka_unit_test(structs_of_older_and_newer_headers_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
