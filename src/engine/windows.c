#include "engine/windows.h"

#include "engine/sequence.h"
#include "ops/attention.h"

#include <assert.h>

size_t windows_snapshot_start(const struct window_reach *reach, size_t end) {
    return (end - min_size(end, reach->n_kept)) / KV_PAGE_TOKENS;
}

static size_t first_page_before(const struct windows *windows, size_t end) {
    return windows_snapshot_start(&windows->reach, end);
}

/* Beyond the snapshot at its last boundary: the page of its newest token, and one for drafts. */
size_t windows_ring_pages(const struct window_reach *reach) {
    return div_up(reach->n_kept, KV_PAGE_TOKENS) + 2;
}

static size_t claim_for(const struct windows *windows, size_t n_pages) {
    return windows->pool ? min_size(n_pages, windows_ring_pages(&windows->reach)) : 0;
}

bool windows_have_room(const struct windows *windows, const struct sequence *sequence,
                       size_t n_pages) {
    return claim_for(windows, n_pages) <= windows->n_unclaimed + sequence->window.n_claimed;
}

void windows_claim(struct windows *windows, struct sequence *sequence) {
    windows->n_unclaimed += sequence->window.n_claimed;
    windows->n_unclaimed -= sequence->window.n_claimed = claim_for(windows, sequence->n_pages);
}

static const struct digest *key_of(const struct windows *windows, const struct sequence *sequence,
                                   size_t index) {
    return page_pool_key(windows->lasting, sequence->pages[index]);
}

/* ---- Resuming ---- */

static bool has_snapshot(const struct windows *windows, const struct sequence *sequence,
                         size_t end) {
    for (size_t i = end / KV_PAGE_TOKENS; i-- > first_page_before(windows, end);) {
        int32_t page = page_pool_find(windows->pool, key_of(windows, sequence, i));
        if (page == NO_PAGE || *page_pool_least_end(windows->pool, page) > end)
            return false;
    }
    return true;
}

static size_t replay_rows(const struct windows *windows, size_t n_stored, bool is_short) {
    size_t n_rows = min_size(n_stored, windows->reach.n_replay);
    return is_short ? min_size(n_rows, max_size(SHORT_REPLAY_TOKENS, windows->reach.n_pooled))
                    : n_rows;
}

size_t windows_replay_rows(const struct windows *windows, size_t n_stored) {
    return replay_rows(windows, n_stored, windows->has_short_replay);
}

size_t windows_nearest_snapshot(const struct windows *windows, const struct sequence *sequence) {
    size_t n_stored = sequence->n_computed, n_rows = windows_replay_rows(windows, n_stored);
    for (size_t end = n_stored; end > 0 && n_stored - end <= n_rows; end -= KV_PAGE_TOKENS)
        if (!windows->pool || has_snapshot(windows, sequence, end))
            return end;
    return 0;
}

void windows_resume(struct windows *windows, struct sequence *sequence) {
    struct window_pages *own = &sequence->window;
    if (!windows->pool)
        return;
    size_t n_stored = sequence->n_stored = sequence->n_computed;
    size_t start = windows_nearest_snapshot(windows, sequence);
    size_t n_rows = windows_replay_rows(windows, n_stored);
    if (n_stored - start <= n_rows) {
        own->first = own->end = first_page_before(windows, start);
        for (; own->end < start / KV_PAGE_TOKENS; own->end++)
            own->pages[own->end] =
                page_pool_share(windows->pool, key_of(windows, sequence, own->end));
    } else {
        own->floor = start = n_stored - n_rows;
        own->first = own->end = start / KV_PAGE_TOKENS;
        own->is_inexact = n_rows < replay_rows(windows, n_stored, false);
    }
    own->n_offered = own->first;
    sequence->n_computed = start;
    windows->n_replayed += n_stored - start;
}

/* ---- Moving on ---- */

/* Of a replay's pages, only the snapshot at its end is right, and only as that or part
 * of a later. */
void windows_extend(struct windows *windows, struct sequence *sequence, size_t end) {
    struct window_pages *own = &sequence->window;
    for (; windows->pool && own->end * KV_PAGE_TOKENS < end; own->end++) {
        int32_t page = own->pages[own->end] = page_pool_take(windows->pool);
        assert(page != NO_PAGE);
        if (own->floor > 0 && own->end * KV_PAGE_TOKENS < sequence->n_stored)
            *page_pool_least_end(windows->pool, page) = (uint32_t)sequence->n_stored;
    }
}

static bool is_in_snapshot(const struct windows *windows, size_t index, size_t end) {
    return index >= first_page_before(windows, end) && index < end / KV_PAGE_TOKENS;
}

/* It takes the place of a page with its key that is right in fewer positions. */
static void publish(struct windows *windows, int32_t page, const struct digest *key, bool is_kept) {
    int32_t known = page_pool_find(windows->pool, key);
    if (known != NO_PAGE &&
        *page_pool_least_end(windows->pool, known) > *page_pool_least_end(windows->pool, page))
        is_kept |= page_pool_withdraw(windows->pool, known);
    page_pool_publish(windows->pool, page, key, is_kept);
}

int32_t windows_adopt(struct windows *windows, const struct digest *key) {
    int32_t page = page_pool_take(windows->pool);
    assert(page != NO_PAGE);
    publish(windows, page, key, true);
    return page;
}

static void offer(struct windows *windows, const struct sequence *sequence, size_t index,
                  bool is_kept) {
    const struct window_pages *own = &sequence->window;
    if (own->is_inexact ||
        (own->floor > 0 && index < first_page_before(windows, sequence->n_stored)))
        return;
    publish(windows, own->pages[index], key_of(windows, sequence, index), is_kept);
}

void windows_publish(struct windows *windows, struct sequence *sequence) {
    struct window_pages *own = &sequence->window;
    size_t n_full = min_size(sequence->n_keyed_pages, sequence->n_computed / KV_PAGE_TOKENS);
    size_t prompt_end = sequence_prompt_pages(sequence) * KV_PAGE_TOKENS;
    for (; windows->pool && own->n_offered < n_full; own->n_offered++)
        offer(windows, sequence, own->n_offered,
              sequence->keeps_pages &&
                  (is_in_snapshot(windows, own->n_offered, sequence->n_stored) ||
                   is_in_snapshot(windows, own->n_offered, prompt_end)));
}

/* The row of its newest token may yet be taken back. */
void windows_trim(struct windows *windows, struct sequence *sequence) {
    struct window_pages *own = &sequence->window;
    if (!windows->pool || own->first == own->end)
        return;
    windows_publish(windows, sequence);
    size_t n_done = min_size(sequence->n_computed, sequence->n_tokens - 1);
    size_t first = first_page_before(windows, n_done / KV_PAGE_TOKENS * KV_PAGE_TOKENS);
    for (; own->first < first; own->first++)
        page_pool_release(windows->pool, own->pages[own->first]);
}

void windows_release(struct windows *windows, struct sequence *sequence) {
    struct window_pages *own = &sequence->window;
    windows_trim(windows, sequence);
    for (; own->first < own->end; own->first++) {
        if (own->first < own->n_offered && sequence->keeps_pages)
            offer(windows, sequence, own->first, true);
        page_pool_release(windows->pool, own->pages[own->first]);
    }
    windows->n_unclaimed += own->n_claimed;
    *own = (struct window_pages){own->pages};
}
