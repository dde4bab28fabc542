/* forecast: guesses what memory the next job will read, so that a waiting thread can fetch it.
 *
 * A model reads its matrices in the same order at every step, so the guess is whatever followed
 * last time. Nothing is ever loaded from a guessed address: a wrong or stale one only wastes a
 * prefetch. The caller keeps two threads from using one table or one fetcher at once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    READS_MAX_RANGES = 3,
    FORECAST_BITS = 11
};

/* Memory that a run of a job's items reads, each its own part and one after another. */
struct read_range {
    const char *data;
    uint32_t first_item, end_item;
};

/* The first range's address tells one job's reads from another's. Unused ranges have no items. */
struct reads {
    size_t n_items, item_bytes;
    struct read_range ranges[READS_MAX_RANGES];
};

/* Starts as zeros. */
struct forecast {
    struct reads followers[1 << FORECAST_BITS];
    size_t last_slot;
};

/* Notes that `now` is being read, and returns the guess, which holds until the next call. */
const struct reads *forecast_next(struct forecast *forecast, const struct reads *now);

/* How far a thread has got with the items that it expects to be given. Zeros fetch nothing. */
struct fetcher {
    struct reads reads;
    size_t item, end_item, range, at, n_bytes;
};

void fetcher_start(struct fetcher *fetcher, const struct reads *reads, size_t first_item,
                   size_t end_item);

/* Fetches a few lines, which takes some tens of nanoseconds. Returns false if there is no more to
 * fetch, or no more would stay in the second-level cache. */
bool fetcher_step(struct fetcher *fetcher);
