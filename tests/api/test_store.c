/* The KV store and resumed replies, through the public header. */
#include "api/crowd.h"

enum {
    MOST_TOKENS = 80
};

TEST(crowds_that_share_a_small_store_change_no_bit) {
    static const isotile_engine_options crowds[] = {
        {.n_threads = 2},
        {.n_threads = 1, .prefill_chunk = 33, .kv_bytes = 12 * PAGE_BYTES},
        {.n_threads = 1, .kv_bytes = 20 * PAGE_BYTES, .kv_store_bytes = 30 * PAGE_BYTES}};
    struct digest expected[N_JOBS];
    run_each_alone(expected);
    const char *rounds = getenv("ISOTILE_TEST_ROUNDS");
    for (size_t i = 0; i < COUNT_OF(crowds) * (rounds ? strtoul(rounds, NULL, 10) : 1); i++) {
        isotile_engine_options options = crowds[i % COUNT_OF(crowds)];
        options.kv_store = scratch_path("crowded");
        isotile_engine_stats stats = crowd(toy_engine(options), expected, i);
        assert_true(i == 0 || stats.n_store_found_tokens > 0);
        assert_int_equal(stats.n_store_corrupt + stats.n_store_errors, 0);
    }
}

TEST(an_awaited_request_ends_with_its_blocks_stored_even_in_a_full_cache) {
    isotile_engine_options options = {.kv_store = scratch_path("awaited"),
                                      .kv_bytes = 12 * PAGE_BYTES};
    isotile_engine *engines[] = {toy_engine(options), toy_engine(options)};
    static struct job jobs[13];
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        make_job(engines[0], &jobs[i], i);
        jobs[i].sampling.await_store = true;
        jobs[i].sampling.n_choices = 2;
        submit(engines[0], &jobs[i]);
    }
    for (struct job *job = jobs; job < jobs + COUNT_OF(jobs); job++) {
        while (advance(job))
            continue;
        isotile_stored stored = {sizeof stored};
        isotile_request_get_stored(job->request, &stored);
        assert_true(stored.n_blocks >= job->n_prompt / 32 + 1 && strlen(stored.last_key) == 64);
        struct digest first = finish(job);
        submit(engines[1], job);
        advance(job);
        assert_int_equal(isotile_request_cached_tokens(job->request),
                         (job->n_prompt - 1) / 32 * 32);
        struct digest second = finish(job);
        assert_memory_equal(&first, &second, sizeof first);
    }
    idle_stats(engines[0]);
    isotile_engine_close(engines[0]);
    isotile_engine_close(engines[1]);
}

struct record {
    int32_t tokens[MAX_JOB_CHOICES][MOST_TOKENS];
    float logprobs[MAX_JOB_CHOICES][MOST_TOKENS];
    size_t n_tokens[MAX_JOB_CHOICES], n_resumed[MAX_JOB_CHOICES];
    struct digest texts[MAX_JOB_CHOICES]; /* piece by piece, with the reason for the end */
};

static struct record record(isotile_engine *engine, struct job *job) {
    struct record record = {0};
    submit(engine, job);
    require(!job->has_failed);
    while (isotile_request_wait(job->request, -1) != ISOTILE_REQUEST_DONE) {
        isotile_error err;
        isotile_output output = {sizeof output};
        require_ok(isotile_request_next(job->request, &output, &err));
        size_t c = output.choice, at = record.n_tokens[c]++;
        record.tokens[c][at] = output.token;
        record.logprobs[c][at] = output.logprob;
        record.n_resumed[c] += output.is_resumed;
        struct hasher hasher;
        hasher_init(&hasher);
        hasher_add(&hasher, &record.texts[c], DIGEST_BYTES);
        hasher_add_field(&hasher, output.text, output.n_bytes);
        hasher_add_u64(&hasher, output.finish);
        record.texts[c] = hasher_finish(&hasher);
    }
    isotile_request_close(job->request);
    return record;
}

TEST(a_reply_resumes_after_any_token_as_it_would_have_gone_on) {
    isotile_engine *engine = toy_engine((isotile_engine_options){.n_threads = 1});
    uint64_t seed = 1;
    for (size_t index = 0; index < N_JOBS; index++) {
        static struct job job;
        make_job(engine, &job, index);
        job.sampling.score_prompt = job.sampling.prompt_only = false;
        struct record whole = record(engine, &job);
        for (size_t n = 0; n <= whole.n_tokens[0]; n += 1 + random_below(&seed, 12)) {
            isotile_tokens resumed[MAX_JOB_CHOICES];
            for (size_t c = 0; c < MAX_JOB_CHOICES; c++)
                resumed[c] = (isotile_tokens){whole.tokens[c],
                                              c ? random_below(&seed, whole.n_tokens[c] + 1) : n};
            job.sampling.resumed = resumed;
            struct record rest = record(engine, &job);
            assert_memory_equal(rest.tokens, whole.tokens, sizeof rest.tokens);
            assert_memory_equal(rest.texts, whole.texts, sizeof rest.texts);
            for (size_t c = 0; c < MAX_JOB_CHOICES; c++) {
                size_t at = resumed[c].n_ids;
                assert_int_equal(rest.n_resumed[c], at);
                assert_memory_equal(&rest.logprobs[c][at], &whole.logprobs[c][at],
                                    (MOST_TOKENS - at) * sizeof(float));
            }
            job.sampling.resumed = NULL;
        }
    }
    idle_stats(engine);
    isotile_engine_close(engine);
}

TEST(tokens_that_no_run_could_have_given_are_refused) {
    isotile_engine *engine = toy_engine((isotile_engine_options){0});
    isotile_error err;
    isotile_request *request;
    isotile_sampling sampling;
    isotile_sampling_init(engine, &sampling, sizeof sampling);
    const int32_t tokens[] = {30, 31, TOY_SIZE};
    sampling.resumed = &(isotile_tokens){tokens, 3};
    require_error(isotile_request_open(engine, tokens, 1, &sampling, &request, &err),
                  ISOTILE_ERR_INVALID, "a resumed reply has the token id");
    sampling.resumed = &(isotile_tokens){tokens, 2};
    sampling.max_tokens = 1;
    require_error(isotile_request_open(engine, tokens, 1, &sampling, &request, &err),
                  ISOTILE_ERR_INVALID, "ends after 1");
    sampling.score_prompt = true;
    require_error(isotile_request_open(engine, tokens, 1, &sampling, &request, &err),
                  ISOTILE_ERR_INVALID, "cannot resume");
    isotile_engine_close(engine);
}

int main(void) {
    setenv("ISOTILE_CACHE", scratch_path("cache"), 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crowds_that_share_a_small_store_change_no_bit),
        cmocka_unit_test(an_awaited_request_ends_with_its_blocks_stored_even_in_a_full_cache),
        cmocka_unit_test(a_reply_resumes_after_any_token_as_it_would_have_gone_on),
        cmocka_unit_test(tokens_that_no_run_could_have_given_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
