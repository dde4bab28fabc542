/* Requests through the public header: what shares their steps changes none of their bits. */
#include "api/toy_model.h"

#include "base/hash.h"

#include <fenv.h>
#include <math.h>

enum {
    N_JOBS = 12,
    N_REPLY = 40,
    PAGE_BYTES = 5 * 32 * (6 + 16) * 2
};

struct job {
    struct hasher outputs;
    int32_t prompt[TOY_CONTEXT];
    size_t n_prompt;
    isotile_sampling sampling;
    isotile_request *request;
    bool is_done;
};

/* Prompts of many lengths, half of them with a common start. */
static void open_job(isotile_engine *engine, struct job *job, uint64_t index) {
    isotile_error err;
    uint64_t own = index, common = 99;
    *job = (struct job){.n_prompt = 1 + index * index * 2};
    for (size_t i = 0; i < job->n_prompt; i++)
        job->prompt[i] = (int32_t)random_below(index % 2 && i < 100 ? &common : &own, TOY_SIZE);
    isotile_sampling *sampling = &job->sampling;
    isotile_sampling_init(engine, sampling, sizeof *sampling);
    sampling->max_tokens = N_REPLY;
    sampling->seed = index;
    sampling->has_seed = sampling->ignore_eos = sampling->keep_logits = true;
    sampling->temperature = index % 4 ? 0.75f : 0.0f;
    sampling->top_p = index % 3 ? 1.0f : 0.875f;
    sampling->repetition_penalty = index % 5 ? 1.0f : 1.25f;
    hasher_init(&job->outputs);
    require_ok(
        isotile_request_open(engine, job->prompt, job->n_prompt, sampling, &job->request, &err));
}

static void advance(struct job *job) {
    isotile_error err;
    isotile_output output = {sizeof output};
    require_ok(isotile_request_next(job->request, &output, &err));
    hasher_add_u64(&job->outputs, (uint64_t)output.token);
    hasher_add_field(&job->outputs, &output.logprob, sizeof output.logprob);
    hasher_add_field(&job->outputs, output.text, output.n_bytes);
    hasher_add_field(&job->outputs, output.logits, TOY_SIZE * sizeof *output.logits);
    job->is_done = output.finish != ISOTILE_FINISH_NONE;
}

static struct digest finish(struct job *job) {
    while (!job->is_done)
        advance(job);
    isotile_request_close(job->request);
    return hasher_finish(&job->outputs);
}

static struct digest run_alone(isotile_engine *engine, uint64_t index) {
    struct job job;
    open_job(engine, &job, index);
    return finish(&job);
}

static const isotile_engine_options plainest = {
    .isa = "scalar", .n_threads = 1, .no_prefix_cache = true};

TEST(batching_preemption_and_cache_hits_change_no_bit) {
    static const isotile_engine_options crowds[] = {
        {0},
        {.prefill_chunk = 7, .max_streams = 3, .n_threads = 3},
        {.prefill_chunk = 33, .kv_bytes = 10 * PAGE_BYTES}, /* room for only the longest */
        {.kv_bytes = 12 * PAGE_BYTES, .no_prefix_cache = true}};
    struct digest expected[N_JOBS];
    isotile_engine *engine = toy_engine(plainest);
    for (size_t i = 0; i < N_JOBS; i++)
        expected[i] = run_alone(engine, i);
    isotile_engine_close(engine);

    for (uint64_t round = 0; round < 3 * COUNT_OF(crowds); round++) {
        static struct job jobs[N_JOBS], cancelled;
        uint64_t seed = round;
        engine = toy_engine(crowds[round % COUNT_OF(crowds)]);
        open_job(engine, &cancelled, 9);
        for (size_t n = 0; n < N_JOBS; n++) { /* they arrive while others run */
            open_job(engine, &jobs[n], (n * 5 + round) % N_JOBS);
            for (size_t k = random_below(&seed, 4); k > 0; k--) {
                struct job *job = &jobs[random_below(&seed, n + 1)];
                if (!job->is_done)
                    advance(job);
            }
        }
        isotile_request_close(cancelled.request);
        for (size_t n = N_JOBS; n-- > 0;) {
            struct digest found = finish(&jobs[n]);
            assert_memory_equal(&found, &expected[(n * 5 + round) % N_JOBS], sizeof found);
        }
        isotile_engine_close(engine);
    }
}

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
        cmocka_unit_test(batching_preemption_and_cache_hits_change_no_bit),
        cmocka_unit_test(a_repeated_prompt_comes_from_the_cache_in_whole_pages),
        cmocka_unit_test(the_callers_rounding_mode_is_ignored_and_kept),
        cmocka_unit_test(an_interrupted_request_goes_on_unchanged),
        cmocka_unit_test(a_reply_ends_where_the_context_does),
        cmocka_unit_test(bad_requests_are_refused_by_name),
        cmocka_unit_test(structs_of_older_and_newer_headers_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
