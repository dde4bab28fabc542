/* Pauses and updates while other threads generate: each reply is that of the weights whose version
 * it names. */
#include "api/job.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    WIDTH = 24,
    N_STATES = 3, /* of the weights, which the versions go through by turns */
    N_ASKED = 4,
    N_ROUNDS = 12
};

#define PAIR "base_model.model.model.layers.0.self_attn.q_proj.lora_"

struct trial {
    isotile_engine *engine;
    struct digest expected[N_STATES][N_ASKED];
    atomic_bool is_over;
    _Atomic size_t n_whole, n_wrong;
};

static isotile_status set_norm(isotile_engine *engine, uint64_t length, const char *lora) {
    float values[WIDTH];
    for (size_t i = 0; i < WIDTH; i++)
        values[i] = (float)i / 8;
    isotile_tensor norm = {"model.layers.0.input_layernorm.weight",
                           "F32",
                           &length,
                           1,
                           values,
                           length * sizeof *values};
    isotile_update update = {sizeof update, .tensors = &norm, 1, .lora = lora};
    return isotile_engine_update(engine, &update, NULL);
}

static isotile_status set_adapter(isotile_engine *engine) {
    float values[WIDTH];
    for (size_t i = 0; i < WIDTH; i++)
        values[i] = (float)i / 64;
    const isotile_tensor pair[] = {
        {PAIR "A.weight", "F32", (uint64_t[]){1, WIDTH}, 2, values, sizeof values},
        {PAIR "B.weight", "F32", (uint64_t[]){WIDTH, 1}, 2, values, sizeof values}};
    isotile_update update = {sizeof update, .tensors = pair, COUNT_OF(pair),
                             .lora_config = "{\"r\": 1, \"alpha_pattern\": {\"q_.*\": 2}}"};
    return isotile_engine_update(engine, &update, NULL);
}

static isotile_status set_next_state(isotile_engine *engine, size_t version) {
    isotile_update first = {sizeof first, .model = scratch_path(".")};
    return version % N_STATES == 0   ? set_adapter(engine)
           : version % N_STATES == 1 ? set_norm(engine, WIDTH, "none")
                                     : isotile_engine_update(engine, &first, NULL);
}

static void *ask(void *argument) {
    struct trial *trial = argument;
    for (size_t i = 0; !trial->is_over; i = (i + 1) % N_ASKED) {
        struct job job;
        open_job(trial->engine, &job, i);
        while (advance(&job))
            continue;
        size_t state = isotile_request_version(job.request) % N_STATES;
        bool is_whole = !job.has_failed;
        struct digest digest = finish(&job);
        trial->n_wrong +=
            is_whole && memcmp(&digest, &trial->expected[state][i], sizeof digest) != 0;
        trial->n_whole += is_whole;
    }
    return NULL;
}

TEST(no_reply_mixes_weights) {
    struct trial trial = {toy_engine((isotile_engine_options){.n_threads = 2})};
    isotile_engine *engine = trial.engine;
    for (size_t version = 0; version < N_STATES; version++) {
        for (size_t i = 0; i < N_ASKED; i++)
            trial.expected[version][i] = run_alone(engine, i);
        assert_int_equal(set_next_state(engine, version), ISOTILE_OK);
    }
    assert_memory_not_equal(trial.expected[0], trial.expected[1], sizeof *trial.expected);
    assert_memory_not_equal(trial.expected[0], trial.expected[2], sizeof *trial.expected);

    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, ask, &trial);
    bool has_failed = false;
    for (size_t round = 0; round < N_ROUNDS; round++) {
        for (size_t n_whole = trial.n_whole; trial.n_whole == n_whole;)
            usleep(200);
        if (round % 4 <= ISOTILE_PAUSE_KEEP)
            has_failed |= isotile_engine_pause(engine, round % 4, NULL) != ISOTILE_OK;
        has_failed |= set_norm(engine, WIDTH - 1, NULL) != ISOTILE_ERR_FORMAT;
        has_failed |= set_next_state(engine, round) != ISOTILE_OK;
        isotile_engine_resume(engine);
    }
    trial.is_over = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_false(has_failed);
    assert_int_equal(trial.n_wrong, 0);

    const char *first, *last;
    isotile_error err;
    require_ok(isotile_engine_fingerprint_of(engine, 0, &first, &err));
    require_ok(isotile_engine_fingerprint(engine, &last, &err));
    assert_string_equal(first, last);
    idle_stats(engine);
    isotile_engine_close(engine);
}

TEST(a_paused_engine_closes_with_its_held_requests) {
    isotile_engine *engine = toy_engine((isotile_engine_options){.n_threads = 1});
    isotile_error err;
    require_ok(isotile_engine_pause(engine, ISOTILE_PAUSE_KEEP, &err));
    struct job jobs[3];
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        open_job(engine, &jobs[i], i);
    require_ok(isotile_engine_pause(engine, ISOTILE_PAUSE_ABORT, &err));
    isotile_engine_stats stats = {sizeof stats};
    isotile_engine_get_stats(engine, &stats);
    assert_int_equal(stats.n_waiting, COUNT_OF(jobs));
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        isotile_request_close(jobs[(i + 1) % COUNT_OF(jobs)].request);
    isotile_engine_close(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_reply_mixes_weights),
        cmocka_unit_test(a_paused_engine_closes_with_its_held_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
