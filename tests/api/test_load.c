/* The promise under load: whatever else the engine does, a reply equals that request run alone. */
#include "api/crowd.h"

TEST(random_arrivals_lengths_cancellations_and_a_tiny_cache_change_no_bit) {
    static const isotile_engine_options crowds[] = {
        {.n_threads = 2},
        {.n_threads = 3, .prefill_chunk = 7, .max_streams = 3},
        {.n_threads = 1, .prefill_chunk = 33, .kv_bytes = 12 * PAGE_BYTES}, /* just the longest */
        {.n_threads = 1, .kv_bytes = 20 * PAGE_BYTES, .max_streams = 8},
        {.n_threads = 2, .kv_bytes = 14 * PAGE_BYTES, .no_prefix_cache = true}};
    struct digest expected[N_JOBS];
    run_each_alone(expected);

    const char *rounds = getenv("ISOTILE_TEST_ROUNDS");
    uint64_t n_preemptions = 0, n_cached = 0, n_late = 0;
    for (size_t i = 0; i < COUNT_OF(crowds) * (rounds ? strtoul(rounds, NULL, 10) : 1); i++) {
        isotile_engine_stats stats = crowd(toy_engine(crowds[i % COUNT_OF(crowds)]), expected, i);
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
