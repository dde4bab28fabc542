/* crowd: several clients at once, whose replies must equal those of their requests run alone. */
#pragma once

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

static void run_each_alone(struct digest expected[N_JOBS]) {
    isotile_engine *engine = toy_engine((isotile_engine_options){
        .n_threads = 1, .max_streams = 1, .no_prefix_cache = true, .draft = "none"});
    for (size_t i = 0; i < N_JOBS; i++)
        expected[i] = run_alone(engine, i);
    isotile_engine_close(engine);
}

/* Closes the engine. */
static isotile_engine_stats crowd(isotile_engine *engine, const struct digest *expected,
                                  uint64_t seed) {
    static struct client clients[N_CLIENTS];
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
