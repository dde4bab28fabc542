#include "base/pool.h"

#include "base/clock.h"
#include "base/fpenv.h"
#include "base/processor.h"
#include "base/system.h"

#include <assert.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Long enough to bridge the host's work between two tokens. */
static const double spin_seconds = 1e-3;

struct worker {
    /* The unclaimed part of this thread's share: first << 32 | end. Every share is empty between
     * jobs, so a claim proves that a job is running and that it lasts until the item is reported.
     */
    alignas(CACHE_LINE) _Atomic uint64_t share;
    struct pool *pool;
    pthread_t thread;
    alignas(CACHE_LINE) struct fetcher fetcher; /* which only this thread touches */
};

struct pool {
    alignas(CACHE_LINE) _Atomic uint64_t n_jobs; /* what idle workers watch */
    pool_fn *fn;
    void *context;
    const struct reads *coming; /* after this job, if it can tell */
    size_t n_threads;
    atomic_bool is_closing;
    alignas(CACHE_LINE) _Atomic size_t n_done;
    alignas(CACHE_LINE) _Atomic size_t n_sleeping;
    size_t n_started;
    pthread_mutex_t turn; /* held for the length of a job */
    pthread_mutex_t sleep_lock;
    pthread_cond_t wake;
    struct forecast forecast;
    struct worker workers[];
};

/* One round of a busy wait. Returns true on the rounds that also offer the core to others. */
static bool relax(unsigned *n_rounds) {
    processor_pause();
    if (++*n_rounds % 1024 != 0)
        return false;
    sched_yield();
    return true;
}

/* Takes a quarter of what is left of a share, so that claims are few and the last ones small.
 * Returns how many items that is. */
static size_t claim(struct worker *owner, bool from_front, size_t *item) {
    uint64_t share = atomic_load_explicit(&owner->share, memory_order_relaxed);
    for (;;) {
        uint64_t first = share >> 32, end = share & UINT32_MAX, n = div_up(end - first, 4);
        if (n == 0)
            return 0;
        *item = from_front ? first : end - n;
        uint64_t rest = from_front ? share + (n << 32) : share - n;
        if (atomic_compare_exchange_weak_explicit(&owner->share, &share, rest, memory_order_acquire,
                                                  memory_order_relaxed))
            return n;
    }
}

static size_t share_start(const struct pool *pool, size_t n_items, size_t thread) {
    return div_up(n_items * thread, pool->n_threads);
}

/* Runs a share's items until none is unclaimed, and returns how many. */
static size_t work(struct pool *pool, size_t thread, size_t owner) {
    size_t n_done = 0, item;
    for (size_t n; (n = claim(&pool->workers[owner], owner == thread, &item)) > 0; n_done += n)
        for (size_t k = 0; k < n; k++)
            pool->fn(pool->context, item + k, thread);
    const struct reads *coming = n_done ? pool->coming : NULL;
    if (coming)
        fetcher_start(&pool->workers[thread].fetcher, coming,
                      share_start(pool, coming->n_items, thread),
                      share_start(pool, coming->n_items, thread + 1));
    return n_done;
}

static void wait_for_job(struct worker *self, uint64_t n_seen) {
    struct pool *pool = self->pool;
    double deadline = 0;
    for (unsigned n_rounds = 0; atomic_load(&pool->n_jobs) == n_seen;) {
        if (fetcher_step(&self->fetcher) || !relax(&n_rounds))
            continue;
        double now = clock_seconds();
        if (deadline == 0)
            deadline = now + spin_seconds;
        if (now < deadline)
            continue;
        pthread_mutex_lock(&pool->sleep_lock);
        atomic_fetch_add(&pool->n_sleeping, 1);
        while (atomic_load(&pool->n_jobs) == n_seen)
            pthread_cond_wait(&pool->wake, &pool->sleep_lock);
        atomic_fetch_sub(&pool->n_sleeping, 1);
        pthread_mutex_unlock(&pool->sleep_lock);
    }
}

static void announce_job(struct pool *pool) {
    atomic_fetch_add(&pool->n_jobs, 1);
    if (atomic_load(&pool->n_sleeping) > 0) {
        pthread_mutex_lock(&pool->sleep_lock);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->sleep_lock);
    }
}

/* A look at every share takes microseconds with many threads. So a worker reports after each one,
 * and gives up looking when the next job has come. */
static void help(struct pool *pool, size_t thread, uint64_t job) {
    for (size_t i = 0; i < pool->n_threads && atomic_load(&pool->n_jobs) == job; i++) {
        size_t n_done = work(pool, thread, (thread + i) % pool->n_threads);
        if (n_done)
            atomic_fetch_add_explicit(&pool->n_done, n_done, memory_order_release);
    }
}

static void *worker_main(void *argument) {
    struct worker *self = argument;
    struct pool *pool = self->pool;
    system_name_thread("worker");
    fpenv_enter();
    for (;;) {
        uint64_t n_seen = atomic_load(&pool->n_jobs);
        if (atomic_load(&pool->is_closing))
            return NULL;
        help(pool, (size_t)(self - pool->workers), n_seen);
        wait_for_job(self, n_seen);
    }
}

isotile_status pool_create(size_t n_threads, struct pool **out, isotile_error *err) {
    *out = NULL;
    if (n_threads < 1 || n_threads > POOL_MAX_THREADS)
        return error_set(err, ISOTILE_ERR_INVALID, "--threads must be from 1 to %d, not %zu",
                         POOL_MAX_THREADS, n_threads);
    size_t n_bytes = sizeof(struct pool) + n_threads * sizeof(struct worker);
    struct pool *pool = aligned_alloc(CACHE_LINE, n_bytes);
    if (!pool)
        return error_no_memory(err);
    memset(pool, 0, n_bytes);
    pool->n_threads = n_threads;
    pthread_mutex_init(&pool->turn, NULL);
    pthread_mutex_init(&pool->sleep_lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (size_t i = 1; i < n_threads; i++, pool->n_started++) {
        struct worker *worker = &pool->workers[i];
        worker->pool = pool;
        isotile_status status = system_start_thread(&worker->thread, worker_main, worker, err);
        if (status != ISOTILE_OK) {
            pool_destroy(pool);
            return status;
        }
    }
    *out = pool;
    return ISOTILE_OK;
}

void pool_destroy(struct pool *pool) {
    if (!pool)
        return;
    atomic_store(&pool->is_closing, true);
    announce_job(pool);
    for (size_t i = 1; i <= pool->n_started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->sleep_lock);
    pthread_mutex_destroy(&pool->turn);
    free(pool);
}

size_t pool_size(const struct pool *pool) {
    return pool ? pool->n_threads : 1;
}

static void run(struct pool *pool, size_t n_items, pool_fn *fn, void *context,
                const struct reads *reads) {
    assert(n_items <= UINT32_MAX);
    size_t n_threads = pool_size(pool);
    if (n_items <= 1 || n_threads == 1) {
        for (size_t item = 0; item < n_items; item++)
            fn(context, item, 0);
        return;
    }
    pthread_mutex_lock(&pool->turn);
    pool->coming = reads ? forecast_next(&pool->forecast, reads) : NULL;
    pool->fn = fn;
    pool->context = context;
    atomic_store_explicit(&pool->n_done, 0, memory_order_relaxed);
    for (size_t i = 0; i < n_threads; i++) {
        uint64_t first = share_start(pool, n_items, i), end = share_start(pool, n_items, i + 1);
        atomic_store_explicit(&pool->workers[i].share, first << 32 | end, memory_order_release);
    }
    announce_job(pool);
    size_t n_others = n_items;
    for (size_t owner = 0; owner < n_threads; owner++)
        n_others -= work(pool, 0, owner);
    unsigned n_rounds = 0;
    while (atomic_load_explicit(&pool->n_done, memory_order_acquire) < n_others)
        if (!fetcher_step(&pool->workers[0].fetcher))
            relax(&n_rounds);
    pthread_mutex_unlock(&pool->turn);
}

void pool_run(struct pool *pool, size_t n_items, pool_fn *fn, void *context) {
    run(pool, n_items, fn, context, NULL);
}

void pool_run_reading(struct pool *pool, const struct reads *reads, pool_fn *fn, void *context) {
    run(pool, reads->n_items, fn, context, reads);
}
