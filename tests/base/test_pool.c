#include "base/pool.h"

#include "support/unit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    MAX_ITEMS = 100,
    MAX_THREADS = 64
};

struct tally {
    size_t n_threads;
    int n_runs[MAX_ITEMS];
    atomic_bool is_busy[MAX_THREADS], has_clash;
};

static void count(void *context, size_t item, size_t thread) {
    struct tally *tally = context;
    if (thread >= tally->n_threads || atomic_exchange(&tally->is_busy[thread], true)) {
        tally->has_clash = true;
        return;
    }
    tally->n_runs[item]++;
    tally->is_busy[thread] = false;
}

/* Returns NULL if some item did not run exactly once. */
static void *run_jobs(void *pool) {
    for (size_t job = 0; job < 1000; job++) {
        size_t n_items = job % (MAX_ITEMS + 1);
        struct tally tally = {pool_size(pool)};
        pool_run(pool, n_items, count, &tally);
        for (size_t i = 0; i < MAX_ITEMS; i++)
            if (tally.n_runs[i] != (i < n_items) || tally.has_clash)
                return NULL;
        if (job % 250 == 0)
            usleep(5000); /* the workers fall asleep */
    }
    return pool;
}

TEST(each_item_runs_once_on_any_number_of_threads) {
    isotile_error err;
    static const size_t counts[] = {1, 3, 7, MAX_THREADS};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        size_t n_threads = counts[i];
        struct pool *pool;
        require_ok(pool_create(n_threads, &pool, &err));
        assert_int_equal(pool_size(pool), n_threads);
        assert_non_null(run_jobs(pool));
        pool_destroy(pool);
    }
}

TEST(two_callers_take_turns) {
    isotile_error err;
    struct pool *pool;
    pthread_t other;
    void *result;
    require_ok(pool_create(3, &pool, &err));
    require(pthread_create(&other, NULL, run_jobs, pool) == 0);
    assert_non_null(run_jobs(pool));
    pthread_join(other, &result);
    assert_non_null(result);
    pool_destroy(pool);
}

TEST(an_absurd_thread_count_is_refused) {
    isotile_error err;
    struct pool *pool;
    require_error(pool_create(100000, &pool, &err), ISOTILE_ERR_INVALID, "--threads");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_item_runs_once_on_any_number_of_threads),
        cmocka_unit_test(two_callers_take_turns),
        cmocka_unit_test(an_absurd_thread_count_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
