/* The promise under load: whatever else the engine does, a reply equals that request run alone. */
#include "api/job.h"

#include <pthread.h>

enum {
    N_JOBS = 60,
    N_CLIENTS = 3,
    N_SLOTS = 6,
    N_MOVES = 900
};

struct client {
    pthread_t thread;
    isotile_engine *engine;
    const struct digest *expected;
    uint64_t seed;
    struct job jobs[N_SLOTS];
    size_t indices[N_SLOTS];
    size_t n_right, n_wrong, n_cancelled;
};

static void check(struct client *client, size_t slot) {
    struct job *job = &client->jobs[slot];
    struct digest found = finish(job);
    bool is_right = memcmp(&found, &client->expected[client->indices[slot]], sizeof found) == 0;
    *(is_right ? &client->n_right : &client->n_wrong) += 1;
    job->request = NULL;
}

/* Opens, reads, neglects and cancels several requests at random. */
static void *act(void *argument) {
    struct client *client = argument;
    for (size_t move = 0; move < N_MOVES; move++) {
        size_t slot = random_below(&client->seed, N_SLOTS), dice = random_below(&client->seed, 40);
        struct job *job = &client->jobs[slot];
        if (!job->request) {
            client->indices[slot] = random_below(&client->seed, N_JOBS);
            open_job(client->engine, job, client->indices[slot]);
            dice = dice < 3 ? 0 : 1; /* some are cancelled before they begin */
        }
        if (dice == 0) {
            isotile_request_close(job->request);
            job->request = NULL;
            client->n_cancelled++;
        } else if (dice > 37 || (dice > 1 && !advance(job))) {
            check(client, slot);
        }
    }
    for (size_t slot = 0; slot < N_SLOTS; slot++)
        if (client->jobs[slot].request)
            check(client, slot);
    return NULL;
}

static isotile_engine_stats crowd(isotile_engine_options options, const struct digest *expected,
                                  uint64_t seed) {
    static struct client clients[N_CLIENTS];
    isotile_engine *engine = toy_engine(options);
    for (size_t i = 0; i < N_CLIENTS; i++) {
        clients[i] = (struct client){.engine = engine, .expected = expected, .seed = seed * 10 + i};
        require(pthread_create(&clients[i].thread, NULL, act, &clients[i]) == 0);
    }
    for (size_t i = 0; i < N_CLIENTS; i++)
        pthread_join(clients[i].thread, NULL);
    for (size_t i = 0; i < N_CLIENTS; i++) {
        assert_int_equal(clients[i].n_wrong, 0);
        assert_true(clients[i].n_right > 20 && clients[i].n_cancelled > 5);
    }
    isotile_engine_stats stats = idle_stats(engine);
    isotile_engine_close(engine);
    return stats;
}

TEST(random_arrivals_lengths_cancellations_and_a_tiny_cache_change_no_bit) {
    static const isotile_engine_options crowds[] = {
        {.n_threads = 2},
        {.n_threads = 3, .prefill_chunk = 7, .max_streams = 3},
        {.n_threads = 1, .prefill_chunk = 33, .kv_bytes = 12 * PAGE_BYTES}, /* just the longest */
        {.n_threads = 1, .kv_bytes = 20 * PAGE_BYTES, .max_streams = 8},
        {.n_threads = 2, .kv_bytes = 14 * PAGE_BYTES, .no_prefix_cache = true}};
    struct digest expected[N_JOBS];
    isotile_engine *engine = toy_engine(
        (isotile_engine_options){.n_threads = 1, .max_streams = 1, .no_prefix_cache = true});
    for (size_t i = 0; i < N_JOBS; i++)
        expected[i] = run_alone(engine, i);
    isotile_engine_close(engine);

    const char *rounds = getenv("ISOTILE_TEST_ROUNDS");
    uint64_t n_preemptions = 0, n_cached = 0, n_late = 0;
    for (size_t i = 0; i < COUNT_OF(crowds) * (rounds ? strtoul(rounds, NULL, 10) : 1); i++) {
        isotile_engine_stats stats = crowd(crowds[i % COUNT_OF(crowds)], expected, i);
        n_preemptions += stats.n_preemptions;
        n_cached += stats.n_cached_tokens;
        n_late += stats.n_late_masks;
    }
    assert_true(n_preemptions > 0 && n_cached > 0 && n_late > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_arrivals_lengths_cancellations_and_a_tiny_cache_change_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
