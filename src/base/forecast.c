#include "base/forecast.h"

#include "base/util.h"

#include <string.h>

enum {
    STEP_BYTES = 8 * CACHE_LINE,
    MOST_BYTES = 256 << 10
};

const struct reads *forecast_next(struct forecast *forecast, const struct reads *now) {
    /* An entry that is not written stays in the other threads' caches. */
    struct reads *follower = &forecast->followers[forecast->last_slot];
    if (memcmp(follower, now, sizeof *now) != 0)
        *follower = *now;
    uint64_t hash = (uintptr_t)now->ranges[0].data * UINT64_C(0x9e3779b97f4a7c15);
    forecast->last_slot = hash >> (64 - FORECAST_BITS);
    return &forecast->followers[forecast->last_slot];
}

void fetcher_start(struct fetcher *fetcher, const struct reads *reads, size_t first_item,
                   size_t end_item) {
    *fetcher = (struct fetcher){*reads, first_item, end_item};
}

bool fetcher_step(struct fetcher *fetcher) {
    size_t item_bytes = fetcher->reads.item_bytes;
    while (fetcher->item < fetcher->end_item && fetcher->n_bytes < MOST_BYTES) {
        const struct read_range *range = &fetcher->reads.ranges[fetcher->range];
        if (range->first_item <= fetcher->item && fetcher->item < range->end_item &&
            fetcher->at < item_bytes) {
            const char *part = range->data + (fetcher->item - range->first_item) * item_bytes;
            size_t end = min_size(item_bytes, fetcher->at + STEP_BYTES);
            for (; fetcher->at < end; fetcher->at += CACHE_LINE, fetcher->n_bytes += CACHE_LINE)
                __builtin_prefetch(part + fetcher->at, 0, 2);
            return true;
        }
        fetcher->at = 0;
        fetcher->range = (fetcher->range + 1) % READS_MAX_RANGES;
        fetcher->item += fetcher->range == 0;
    }
    return false;
}
