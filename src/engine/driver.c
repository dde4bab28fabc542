#include "engine/driver.h"

#include "base/clock.h"
#include "base/fpenv.h"
#include "base/permits.h"
#include "base/system.h"

static const double watch_seconds = 0.05; /* between two looks at a store that has jobs */

static void add_pages(const struct page_pool *pool, uint64_t *n_used, uint64_t *n_pages) {
    *n_used += pool ? page_pool_size(pool) - page_pool_available(pool) : 0;
    *n_pages += pool ? page_pool_size(pool) : 0;
}

/* The caller holds the lock. */
static void note_state(struct driver *driver) {
    isotile_engine_stats *stats = memset(&driver->stats, 0, sizeof *stats);
    for (size_t i = 0; i < driver->n_pipelines; i++) {
        const struct scheduler *scheduler = &driver->pipelines[i].scheduler;
        stats->n_running += scheduler->n_running;
        stats->n_waiting += scheduler->n_queued - scheduler->n_running;
        add_pages(scheduler->pool, &stats->n_pages_used, &stats->n_pages);
        add_pages(scheduler->windows.pool, &stats->n_window_pages_used, &stats->n_window_pages);
        stats->n_steps += scheduler->n_steps;
        stats->n_preemptions += scheduler->n_preemptions;
        stats->n_late_masks += scheduler->n_taken_back;
        stats->n_replayed_tokens += scheduler->windows.n_replayed + scheduler->states.n_replayed;
        stats->n_prefill_rows += driver->pipelines[i].n_prefill_rows;
        stats->prefill_microseconds += (uint64_t)(driver->pipelines[i].prefill_seconds * 1e6);
        keeper_add_stats(scheduler->keeper, stats);
    }
    if (driver->team)
        team_add_stats(driver->team, stats);
}

/* Sleeps until there may be work, and takes the errands. Returns false at the end. */
static bool take_errands(struct driver *driver, bool has_worked, struct errand **errands) {
    pthread_mutex_lock(&driver->lock);
    note_state(driver);
    while (!has_worked && !driver->is_woken && !driver->is_stopping) {
        driver->is_idle = true;
        pthread_cond_broadcast(&driver->is_resting);
        double soon = clock_seconds() + watch_seconds;
        if (!driver->porter || driver->porter->n_jobs == 0)
            pthread_cond_wait(&driver->has_news, &driver->lock);
        else if (!system_wait_until(&driver->has_news, &driver->lock, soon))
            break;
    }
    bool goes_on = driver->is_woken || !driver->is_stopping;
    *errands = driver->errands;
    driver->errands = NULL;
    driver->last_errand = &driver->errands;
    driver->is_woken = false;
    pthread_mutex_unlock(&driver->lock);
    return goes_on;
}

static void *driver_main(void *argument) {
    struct driver *driver = argument;
    system_name_thread("engine");
    fpenv_enter();
    struct errand *errands;
    for (bool has_worked = false; take_errands(driver, has_worked, &errands);) {
        while (errands) {
            struct errand errand = *errands; /* running it may free it */
            errand.run(errand.context);
            errands = errand.next;
        }
        has_worked = driver->team ? team_lead(driver->team, driver->pipelines)
                                  : pipeline_advance(driver->pipelines);
    }
    return NULL;
}

isotile_status driver_start(struct driver *driver, struct pipeline *pipelines, size_t n_pipelines,
                            struct team *team, const struct porter *porter, isotile_error *err) {
    driver->pipelines = pipelines;
    driver->n_pipelines = n_pipelines;
    driver->team = team;
    driver->porter = porter;
    driver->last_errand = &driver->errands;
    pthread_mutex_init(&driver->lock, NULL);
    system_init_condition(&driver->has_news);
    system_init_condition(&driver->is_resting);
    note_state(driver);
    TRY(system_start_thread(&driver->thread, driver_main, driver, err));
    driver->has_started = true;
    return ISOTILE_OK;
}

void driver_stop(struct driver *driver) {
    if (!driver->pipelines)
        return;
    pthread_mutex_lock(&driver->lock);
    driver->is_stopping = true;
    pthread_cond_signal(&driver->has_news);
    pthread_mutex_unlock(&driver->lock);
    if (driver->has_started)
        pthread_join(driver->thread, NULL);
    pthread_cond_destroy(&driver->is_resting);
    pthread_cond_destroy(&driver->has_news);
    pthread_mutex_destroy(&driver->lock);
}

void driver_post(struct driver *driver, struct errand *errand) {
    pthread_mutex_lock(&driver->lock);
    if (errand) {
        errand->next = NULL;
        *driver->last_errand = errand;
        driver->last_errand = &errand->next;
    }
    driver->is_woken = true;
    driver->is_idle = false;
    pthread_cond_signal(&driver->has_news);
    pthread_mutex_unlock(&driver->lock);
}

static void give_permit(void *permits) {
    permits_give(permits);
}

void driver_call(struct driver *driver, void (*run)(void *context), void *context) {
    struct permits has_run;
    permits_init(&has_run, 0);
    struct errand work = {run, context}, report = {give_permit, &has_run};
    driver_post(driver, &work);
    driver_post(driver, &report);
    permits_take(&has_run);
    permits_destroy(&has_run);
}

bool driver_wait_idle_for(struct driver *driver, double seconds) {
    double deadline = clock_seconds() + seconds;
    pthread_mutex_lock(&driver->lock);
    while (!driver->is_idle && system_wait_until(&driver->is_resting, &driver->lock, deadline))
        continue;
    bool is_idle = driver->is_idle;
    pthread_mutex_unlock(&driver->lock);
    return is_idle;
}

void driver_wait_idle(struct driver *driver) {
    while (!driver_wait_idle_for(driver, 60))
        continue;
}

isotile_engine_stats driver_stats(struct driver *driver) {
    pthread_mutex_lock(&driver->lock);
    isotile_engine_stats stats = driver->stats;
    pthread_mutex_unlock(&driver->lock);
    stats.n_prompt_tokens = driver->n_prompt_tokens;
    stats.n_cached_tokens = driver->n_cached_tokens;
    stats.n_generated_tokens = driver->n_generated_tokens;
    for (size_t i = 0; i < driver->n_pipelines && driver->pipelines[i].speculator; i++) {
        const struct draft_counts *counts = speculator_counts(driver->pipelines[i].speculator);
        stats.n_decode_steps += counts->n_steps;
        stats.n_drafted += counts->n_drafted;
        stats.n_verified += counts->n_verified;
        stats.n_accepted += counts->n_accepted;
    }
    return stats;
}
