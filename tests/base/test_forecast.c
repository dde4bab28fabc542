#include "base/forecast.h"

#include "base/util.h"
#include "support/unit.h"

#include <stdlib.h>

static char memory[3][4096];

static struct reads reads_of(size_t matrix) {
    return (struct reads){4, sizeof memory[0] / 4, {{memory[matrix], 0, 4}}};
}

static size_t bytes_fetched(const struct reads *reads, size_t first_item, size_t end_item) {
    struct fetcher fetcher;
    fetcher_start(&fetcher, reads, first_item, end_item);
    while (fetcher_step(&fetcher))
        continue;
    return fetcher.n_bytes;
}

TEST(the_second_step_is_foreseen_across_its_end) {
    struct forecast *forecast = calloc(1, sizeof *forecast);
    for (size_t i = 0; i < 3 * COUNT_OF(memory); i++) {
        struct reads now = reads_of(i % COUNT_OF(memory));
        const struct reads *guess = forecast_next(forecast, &now);
        if (i >= COUNT_OF(memory))
            assert_ptr_equal(guess->ranges[0].data, memory[(i + 1) % COUNT_OF(memory)]);
    }
    free(forecast);
}

TEST(a_thread_fetches_its_items_in_every_range_that_has_them) {
    struct reads in_series = {5, 1024, {{memory[0], 0, 3}, {memory[1], 3, 4}, {memory[2], 4, 5}}};
    struct reads side_by_side = {4, 1024, {{memory[0], 0, 4}, {memory[1], 0, 4}}};
    assert_int_equal(bytes_fetched(&in_series, 2, 5), 3 * 1024);
    assert_int_equal(bytes_fetched(&side_by_side, 2, 4), 4 * 1024);
    assert_int_equal(bytes_fetched(&side_by_side, 4, 4), 0);
    assert_false(fetcher_step(&(struct fetcher){0}));
}

TEST(a_huge_stale_range_is_fetched_only_in_part_and_does_no_harm) {
    struct reads stale = {1000, 1 << 20, {{memory[2], 0, 1000}}};
    assert_in_range(bytes_fetched(&stale, 500, 1000), 1, 1 << 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_second_step_is_foreseen_across_its_end),
        cmocka_unit_test(a_thread_fetches_its_items_in_every_range_that_has_them),
        cmocka_unit_test(a_huge_stale_range_is_fetched_only_in_part_and_does_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
