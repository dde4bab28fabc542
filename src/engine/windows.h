/* windows: a sequence's window pages, which hold only what its next rows can see, and how they come
 * back after a hit in the prefix cache.
 *
 * A full window page has the key of the ordinary page of its positions. Most leave the cache with
 * their last reference. Those that stay form snapshots: before the end of a sequence, before the
 * end of its prompt, and before the place where it left a cached prefix.
 *
 * After a hit, a sequence goes on from the nearest snapshot, or replays the rows that its windows
 * depend on, whichever takes fewer rows. Those rows store nothing in ordinary pages. Early rows of
 * a replay are wrong, since their windows are cut short, but no later row sees them.
 *
 * Each running sequence claims the most pages that it can hold between two steps, and the pool has
 * room for one step's rows beyond all claims, so taking a page never fails.
 * One thread at a time. */
#pragma once

#include "engine/page_pool.h"
#include "model/state.h"

enum {
    SHORT_REPLAY_TOKENS = 128
};

/* With a NULL pool, all functions do nothing. */
struct windows {
    struct page_pool *pool;
    const struct page_pool *lasting; /* has the keys */
    struct window_reach reach;
    bool has_short_replay;
    size_t n_unclaimed;
    uint64_t n_replayed; /* rows that were computed again after a hit */
};

/* A sequence's part. It holds the pages from `first` up to `end`. */
struct window_pages {
    int32_t *pages; /* by position, as the ordinary ones */
    size_t first, end, n_offered, n_claimed;
    size_t floor;    /* its windows see no earlier position */
    bool is_inexact; /* after a short replay: it shares nothing that it computes */
};

struct sequence;

/* The most that a sequence claims. */
size_t windows_ring_pages(const struct window_reach *reach);

/* Whether the sequence could have so many ordinary pages, and its claim for those that it has. */
bool windows_have_room(const struct windows *windows, const struct sequence *sequence,
                       size_t n_pages);
void windows_claim(struct windows *windows, struct sequence *sequence);

/* The first page of the snapshot at a page's boundary. */
size_t windows_snapshot_start(const struct window_reach *reach, size_t end);

/* The rows of a replay after a hit of so many positions. */
size_t windows_replay_rows(const struct windows *windows, size_t n_stored);

/* The position of the last snapshot in its cached prefix that is no worse than a replay. The one at
 * 0 is empty, and always there. Without windows, there is one everywhere. */
size_t windows_nearest_snapshot(const struct windows *windows, const struct sequence *sequence);

/* A page for part of a snapshot from elsewhere, out of some sequence's claim. It is in the cache,
 * and the caller has a reference. */
int32_t windows_adopt(struct windows *windows, const struct digest *key);

/* For a sequence that has just taken its cached prefix: lowers `n_computed` as far as it must. */
void windows_resume(struct windows *windows, struct sequence *sequence);

/* Gives it pages up to this position. */
void windows_extend(struct windows *windows, struct sequence *sequence, size_t end);

/* Offers the cache the pages that are full and have keys. */
void windows_publish(struct windows *windows, struct sequence *sequence);

/* Gives up the pages that it has moved past, or all. Its ordinary pages must still be there. */
void windows_trim(struct windows *windows, struct sequence *sequence);
void windows_release(struct windows *windows, struct sequence *sequence);
