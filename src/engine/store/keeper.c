#include "engine/store/keeper.h"

#include "engine/scheduler.h"
#include "engine/store/fetch.h"
#include "engine/store/save.h"
#include "ops/attention.h"

#include <assert.h>
#include <stdlib.h>

/* What a step copies at most: little while sequences generate, since they wait for it. */
enum {
    BUSY_STEP_BYTES = 8 << 20,
    IDLE_STEP_BYTES = 64 << 20
};

struct load {
    struct load *next;
    struct sequence *sequence;
    struct fetch *fetch;
    const struct digest *keys;
    size_t n_window_pages;
    int32_t window_pages[]; /* held until the sequence looks for its snapshot */
};

struct keeper {
    struct porter *porter;
    struct scheduler *scheduler;
    struct load *loads;
    struct step *step; /* being planned */
    size_t n_room_bytes;
    uint64_t n_queried_tokens, n_found_tokens;
};

isotile_status keeper_create(struct porter *porter, struct scheduler *scheduler,
                             struct keeper **out, isotile_error *err) {
    if (!(*out = calloc(1, sizeof **out)))
        return error_no_memory(err);
    **out = (struct keeper){porter, scheduler};
    return ISOTILE_OK;
}

void keeper_destroy(struct keeper *keeper) {
    free(keeper);
}

void keeper_add_stats(const struct keeper *keeper, isotile_engine_stats *stats) {
    stats->n_store_queried_tokens += keeper ? keeper->n_queried_tokens : 0;
    stats->n_store_found_tokens += keeper ? keeper->n_found_tokens : 0;
}

static const struct digest *key_of(const struct keeper *keeper, const struct sequence *sequence,
                                   size_t block) {
    return page_pool_key(keeper->scheduler->pool, sequence->pages[block]);
}

static bool has_room(void *context) {
    const struct keeper *keeper = context;
    return keeper->n_room_bytes > 0 && keeper->step->n_moves < MAX_PAGE_MOVES;
}

static void add_move(void *context, int32_t page, struct cargo *cargo) {
    struct keeper *keeper = context;
    size_t n_bytes = keeper->porter->scheme.forms[cargo->kind].codec.page_bytes;
    keeper->step->moves[keeper->step->n_moves++] =
        (struct page_move){cargo->kind, page, cargo->save != NULL, n_bytes, cargo->page};
    keeper->n_room_bytes -= min_size(keeper->n_room_bytes, n_bytes);
}

/* ---- Loading ---- */

void keeper_load(struct keeper *keeper, struct sequence *sequence) {
    if (!keeper || !sequence->keeps_pages)
        return;
    const struct windows *windows = &keeper->scheduler->windows;
    size_t n_known = sequence->n_keyed_pages, n_blocks = sequence_sharable_pages(sequence);
    struct fetch_order order = {n_known, n_blocks,
                                windows_nearest_snapshot(windows, sequence) / KV_PAGE_TOKENS,
                                windows_replay_rows(windows, n_blocks * KV_PAGE_TOKENS)};
    if (keeper->scheduler->states.pool) {
        order.known_snapshot = sequence->state.position / KV_PAGE_TOKENS;
        order.most_replayed = SIZE_MAX;
    }
    if (order.known_snapshot == n_blocks)
        return;
    keeper->n_queried_tokens += (n_blocks - n_known) * KV_PAGE_TOKENS;
    struct digest *keys;
    struct load *load =
        calloc(1, sizeof *load + windows_ring_pages(&windows->reach) * sizeof(int32_t));
    if (!load || !(load->fetch = fetch_create(keeper->porter, order, &keys))) {
        free(load);
        return;
    }
    for (size_t i = 0; i < n_blocks; i++)
        keys[i] = i < n_known ? *key_of(keeper, sequence, i)
                              : page_key(i ? &keys[i - 1] : &sequence->root_key,
                                         sequence->tokens + i * KV_PAGE_TOKENS, KV_PAGE_TOKENS);
    fetch_submit(keeper->porter, load->fetch);
    struct load **link = &keeper->loads;
    while (*link)
        link = &(*link)->next;
    *link = sequence->load = load;
    load->sequence = sequence;
    load->keys = keys;
}

void keeper_cancel_load(struct keeper *keeper, struct sequence *sequence) {
    struct load *load = sequence->load;
    if (!load)
        return;
    struct load **link = &keeper->loads;
    while (*link != load)
        link = &(*link)->next;
    *link = load->next;
    for (size_t i = 0; i < load->n_window_pages; i++)
        page_pool_release(keeper->scheduler->windows.pool, load->window_pages[i]);
    fetch_close(keeper->porter, load->fetch);
    free(load);
    sequence->load = NULL;
}

static void import(struct keeper *keeper, struct load *load, struct cargo *cargo) {
    struct scheduler *scheduler = keeper->scheduler;
    struct sequence *sequence = load->sequence;
    const struct digest *key = &load->keys[cargo->index];
    int32_t page = sequence->pages[cargo->index];
    if (cargo->kind == PAGE_WINDOW) {
        page = load->window_pages[load->n_window_pages++] = windows_adopt(&scheduler->windows, key);
    } else if (cargo->kind == PAGE_STATE) {
        page = states_import(&scheduler->states, sequence, (cargo->index + 1) * KV_PAGE_TOKENS);
    } else if (cargo->kind == PAGE_DRAFTED) {
        *page_pool_draft_mark(scheduler->pool, page) = true;
    } else {
        assert(cargo->index == sequence->n_keyed_pages);
        page_pool_publish(scheduler->pool, page, key, true);
        sequence_add_keyed_page(sequence, key);
        keeper->n_found_tokens += KV_PAGE_TOKENS;
    }
    add_move(keeper, page, cargo);
}

static void advance_load(struct keeper *keeper, struct load *load) {
    struct sequence *sequence = load->sequence;
    bool has_ended = false;
    for (struct cargo *cargo;
         has_room(keeper) && (cargo = fetch_take(keeper->porter, load->fetch, &has_ended));)
        import(keeper, load, cargo);
    if (!has_ended)
        return;
    keeper_cancel_load(keeper, sequence);
    scheduler_settle(keeper->scheduler, sequence);
}

/* ---- Saving ---- */

static void list_pages(const struct keeper *keeper, const struct sequence *sequence,
                       enum page_kind kind, size_t first, size_t end, struct save_order *order) {
    for (size_t block = first; scheme_has(&keeper->porter->scheme, kind) && block < end; block++)
        order->pages[order->n_pages++] =
            (struct save_page){kind, block, *key_of(keeper, sequence, block)};
}

/* The newest of the sequence's snapshots, those at the end of its prompt, and the one where it left
 * a cached prefix. */
static void list_states(const struct keeper *keeper, const struct sequence *sequence,
                        size_t n_blocks, struct save_order *order) {
    struct page_pool *pool = keeper->scheduler->states.pool;
    size_t n_prompt = sequence_prompt_pages(sequence);
    bool is_newest = true;
    for (size_t end = n_blocks; pool && end > 0; end--) {
        bool is_wanted = is_newest || end == n_prompt || end + 1 == n_prompt ||
                         end * KV_PAGE_TOKENS == sequence->n_stored;
        if (!is_wanted || page_pool_find(pool, key_of(keeper, sequence, end - 1)) == NO_PAGE)
            continue;
        list_pages(keeper, sequence, PAGE_STATE, end - 1, end, order);
        is_newest = false;
    }
}

/* A chain that is larger than the store would push out its own start. */
static size_t most_blocks(const struct porter *porter, const struct digest *any_key) {
    uint64_t n_bytes = 0;
    for (enum page_kind kind = 0; kind < N_PAGE_KINDS; kind++)
        if (kind != scheme_snapshot_kind(&porter->scheme) && scheme_has(&porter->scheme, kind))
            n_bytes += scheme_item(&porter->scheme, kind, any_key).n_bytes;
    return porter->store->most_bytes / max_size(1, n_bytes);
}

/* With the snapshots at the end of the prompt and at the end of the blocks. */
static bool save(struct keeper *keeper, struct sequence *sequence, size_t n_blocks, bool waits) {
    const struct scheme *scheme = &keeper->porter->scheme;
    sequence->n_saved_pages = n_blocks;
    n_blocks = min_size(min_size(n_blocks, sequence->n_keyed_pages),
                        most_blocks(keeper->porter, &sequence->root_key));
    if (n_blocks == 0 || !sequence->keeps_pages)
        return false;
    struct save_order order = {keeper, waits ? sequence : NULL, n_blocks,
                               .pages = malloc(N_PAGE_KINDS * n_blocks * sizeof *order.pages)};
    if (!order.pages)
        return false;
    size_t n_prompt = min_size(n_blocks, sequence_prompt_pages(sequence));
    list_pages(keeper, sequence, PAGE_LASTING, 0, n_blocks, &order);
    list_pages(keeper, sequence, PAGE_WINDOW, scheme_snapshot_start(scheme, n_prompt), n_prompt,
               &order);
    list_pages(keeper, sequence, PAGE_WINDOW,
               max_size(n_prompt, scheme_snapshot_start(scheme, n_blocks)), n_blocks, &order);
    list_states(keeper, sequence, n_blocks, &order);
    list_pages(keeper, sequence, PAGE_DRAFTED, 0, n_blocks, &order);
    return save_submit(keeper->porter, order);
}

void keeper_save_prompt(struct keeper *keeper, struct sequence *sequence) {
    if (keeper && !sequence->load && sequence->n_saved_pages < sequence_prompt_pages(sequence))
        save(keeper, sequence, sequence_prompt_pages(sequence), false);
}

/* A draft model computes its pages late. */
bool keeper_save_all(struct keeper *keeper, struct sequence *sequence, bool waits) {
    if (!keeper || !sequence->is_queued)
        return false;
    if (sequence->is_parked) {
        save_detach(keeper->porter, sequence);
        return false;
    }
    bool has_news = sequence->n_keyed_pages > sequence->n_saved_pages ||
                    scheme_has(&keeper->porter->scheme, PAGE_DRAFTED);
    if (waits || has_news)
        sequence->is_parked = save(keeper, sequence, sequence->n_keyed_pages, waits) && waits;
    return sequence->is_parked;
}

/* A window page from a replay is right only in part. */
static int32_t find_page(void *context, const struct save_page *wanted) {
    const struct scheduler *scheduler = ((struct keeper *)context)->scheduler;
    struct page_pool *pool = wanted->kind == PAGE_WINDOW  ? scheduler->windows.pool
                             : wanted->kind == PAGE_STATE ? scheduler->states.pool
                                                          : scheduler->pool;
    int32_t page = page_pool_find(pool, &wanted->key);
    if (page == NO_PAGE || (wanted->kind == PAGE_WINDOW && *page_pool_least_end(pool, page) > 0) ||
        (wanted->kind == PAGE_DRAFTED && !*page_pool_draft_mark(pool, page)))
        return NO_PAGE;
    return page;
}

static void release_waiters(struct keeper *keeper) {
    size_t n;
    for (struct sequence *waiter; (waiter = save_reap(keeper->porter, keeper, &n));)
        waiter->calls->stored(waiter, n, n ? key_of(keeper, waiter, n - 1) : NULL);
}

/* ---- Steps ---- */

static bool is_generating(const struct scheduler *scheduler) {
    size_t n_unseen = scheduler->n_running;
    for (const struct sequence *other = scheduler->first; n_unseen > 0; other = other->next) {
        if (other->n_pages > 0 && other->n_tokens > other->n_prompt && !other->is_parked &&
            !other->load)
            return true;
        n_unseen -= other->n_pages > 0;
    }
    return false;
}

void keeper_plan(struct keeper *keeper, struct step *step) {
    if (!keeper || keeper->porter->n_jobs == 0)
        return;
    keeper->step = step;
    keeper->n_room_bytes = is_generating(keeper->scheduler) ? BUSY_STEP_BYTES : IDLE_STEP_BYTES;
    porter_watch(keeper->porter);
    release_waiters(keeper);
    for (struct load *load = keeper->loads, *next; load; load = next) {
        next = load->next;
        advance_load(keeper, load);
    }
    save_gather(keeper->porter, keeper, &(struct save_calls){has_room, find_page, add_move});
}

void keeper_finish(struct keeper *keeper, struct step *step, bool has_run) {
    for (size_t i = 0; keeper && i < step->n_moves; i++) {
        struct cargo *cargo =
            (struct cargo *)((char *)step->moves[i].bytes - offsetof(struct cargo, page));
        if (cargo->save)
            save_deliver(keeper->porter, cargo, has_run);
        else
            fetch_release(keeper->porter, cargo);
    }
    step->n_moves = 0;
}

static bool always(void *context UNUSED) {
    return true;
}

static int32_t find_nothing(void *context UNUSED, const struct save_page *wanted UNUSED) {
    return NO_PAGE;
}

void keeper_give_up(struct keeper *keeper) {
    if (!keeper)
        return;
    save_gather(keeper->porter, keeper, &(struct save_calls){always, find_nothing});
    release_waiters(keeper);
}
