/* driver: the engine's thread. It alone touches the pipelines. Other threads leave it errands,
 * which it runs in order between two steps. Any thread may call these functions. */
#pragma once

#include "engine/ranks/team.h"
#include "engine/store/porter.h"

#include <pthread.h>

struct errand {
    void (*run)(void *context);
    void *context;
    struct errand *next;
};

struct driver {
    struct pipeline *pipelines; /* one for each rank */
    size_t n_pipelines;
    struct team *team;           /* NULL without other ranks */
    const struct porter *porter; /* NULL without a store */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_news, is_resting;
    struct errand *errands, **last_errand;
    bool has_started, is_woken, is_idle, is_stopping;
    isotile_engine_stats stats;

    /* Requests count these on the driver's thread, before they show a token. */
    _Atomic uint64_t n_prompt_tokens, n_cached_tokens, n_generated_tokens;
};

/* Takes a zeroed struct. */
isotile_status driver_start(struct driver *driver, struct pipeline *pipelines, size_t n_pipelines,
                            struct team *team, const struct porter *porter, isotile_error *err);

/* Runs the remaining errands and ends the thread. Accepts a zeroed struct. */
void driver_stop(struct driver *driver);

/* Borrows the errand until it begins to run. With NULL, it only has the scheduler look again. */
void driver_post(struct driver *driver, struct errand *errand);

/* Runs it as an errand, and returns after it. */
void driver_call(struct driver *driver, void (*run)(void *context), void *context);

/* Returns when there is no errand and nothing to compute. */
void driver_wait_idle(struct driver *driver);

/* The same, but returns false if that has not come in so many seconds. */
bool driver_wait_idle_for(struct driver *driver, double seconds);

/* As of the last step. */
isotile_engine_stats driver_stats(struct driver *driver);
