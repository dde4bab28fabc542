#include "engine/store/fetch.h"

#include "base/clock.h"
#include "ops/attention.h"
#include "store/object.h"

#include <math.h>
#include <stdlib.h>

enum phase {
    READING_BLOCKS,
    FINDING_SNAPSHOT,
    READING_SNAPSHOT,
    ENDED
};

struct fetch {
    struct fetch *next;
    struct fetch_order order;

    /* These belong to the thread that is at work on it. */
    enum phase phase;
    size_t at, end; /* the blocks that the phase has left */

    /* Under the lock. */
    struct cargo_list ready;
    double lost_seconds;
    bool is_at_work, has_ended, is_closed;
    struct digest keys[];
};

/* What a turn yields. */
struct batch {
    struct store_item items[BATCH_ITEMS];
    struct cargo_list pages;
    size_t n_items, n_corrupt, n_found_bytes;
};

static void enqueue(struct porter *porter, struct fetch *fetch) {
    struct fetch **link = &porter->fetches;
    while (*link)
        link = &(*link)->next;
    *link = fetch;
    fetch->next = NULL;
    pthread_cond_signal(&porter->has_reading);
}

static void destroy(struct porter *porter, struct fetch *fetch) {
    cargo_clear(porter, &fetch->ready);
    free(fetch);
    pthread_cond_broadcast(&porter->has_reading);
}

/* ---- On the engine's thread ---- */

struct fetch *fetch_create(struct porter *porter, struct fetch_order order, struct digest **keys) {
    pthread_mutex_lock(&porter->lock);
    bool is_down = porter->is_down;
    pthread_mutex_unlock(&porter->lock);
    struct fetch *fetch = is_down ? NULL : malloc(sizeof *fetch + order.end * sizeof **keys);
    if (!fetch)
        return NULL;
    *fetch =
        (struct fetch){NULL, order, order.first < order.end ? READING_BLOCKS : FINDING_SNAPSHOT,
                       order.first, order.end};
    *keys = fetch->keys;
    return fetch;
}

void fetch_submit(struct porter *porter, struct fetch *fetch) {
    pthread_mutex_lock(&porter->lock);
    porter->n_jobs++;
    enqueue(porter, fetch);
    pthread_mutex_unlock(&porter->lock);
}

struct cargo *fetch_take(struct porter *porter, struct fetch *fetch, bool *has_ended) {
    pthread_mutex_lock(&porter->lock);
    struct cargo *cargo = cargo_pop(&fetch->ready);
    *has_ended = !fetch->ready.first && (fetch->has_ended || porter->is_down);
    pthread_mutex_unlock(&porter->lock);
    return cargo;
}

void fetch_release(struct porter *porter, struct cargo *cargo) {
    cargo_destroy(porter, cargo);
    pthread_mutex_lock(&porter->lock);
    if (porter->fetches)
        pthread_cond_signal(&porter->has_reading);
    pthread_mutex_unlock(&porter->lock);
}

void fetch_close(struct porter *porter, struct fetch *fetch) {
    pthread_mutex_lock(&porter->lock);
    porter->n_jobs--;
    struct fetch **link = &porter->fetches;
    while (*link && *link != fetch)
        link = &(*link)->next;
    if (*link)
        *link = fetch->next;
    fetch->is_closed = true;
    if (!fetch->is_at_work)
        destroy(porter, fetch);
    pthread_mutex_unlock(&porter->lock);
}

/* ---- Reading ---- */

/* One that is damaged is removed, to be written again. */
static bool is_usable(struct porter *porter, size_t lane, struct store_item *item,
                      struct batch *batch) {
    if (item->presence == STORE_ABSENT)
        return false;
    if (item->presence == STORE_PRESENT && object_is_sound(item))
        return true;
    batch->n_corrupt++;
    porter->store->calls->remove(porter->store, lane, item, 1, NULL);
    return false;
}

static bool unpack(struct porter *porter, const struct store_item *item, enum page_kind kind,
                   size_t block, struct batch *batch) {
    struct cargo *cargo = cargo_create(porter, NULL, kind, block);
    if (cargo) {
        codec_decode(&porter->scheme.forms[kind].codec, object_payload(item), cargo->page);
        cargo_push(&batch->pages, cargo);
        batch->n_found_bytes += item->n_bytes;
    }
    return cargo;
}

/* What follows a gap is still checked, since a save would take a damaged block for a sound one. */
static isotile_status read_batch(struct porter *porter, size_t lane, struct fetch *fetch,
                                 struct batch *batch, isotile_error *err) {
    const struct scheme *scheme = &porter->scheme;
    bool is_snapshot = fetch->phase == READING_SNAPSHOT;
    enum page_kind own = is_snapshot ? scheme_snapshot_kind(scheme) : PAGE_LASTING;
    size_t n_kinds = 1 + (!is_snapshot && scheme_has(scheme, PAGE_DRAFTED)), n_bytes = 0;
    for (size_t block = fetch->at;
         block < fetch->end && batch->n_items < BATCH_ITEMS && n_bytes < BATCH_BYTES; block++) {
        for (size_t k = 0; k < n_kinds; n_bytes += batch->items[batch->n_items++].n_bytes)
            batch->items[batch->n_items] =
                scheme_item(scheme, k++ ? PAGE_DRAFTED : own, &fetch->keys[block]);
    }
    TRY(porter_lend_memory(porter, lane, batch->items, batch->n_items, err));
    TRY(porter->store->calls->read(porter->store, lane, batch->items, batch->n_items, err));
    size_t first = fetch->at;
    for (size_t i = 0; i < batch->n_items; i++) {
        struct store_item *item = &batch->items[i];
        size_t block = first + i / n_kinds;
        if (is_usable(porter, lane, item, batch) && block < fetch->end &&
            unpack(porter, item, i % n_kinds ? PAGE_DRAFTED : own, block, batch))
            fetch->at = block + 1;
        else if (i % n_kinds == 0)
            fetch->end = min_size(fetch->end, block);
    }
    if (fetch->at == fetch->end)
        fetch->phase = is_snapshot || !scheme_has(scheme, scheme_snapshot_kind(scheme))
                           ? ENDED
                           : FINDING_SNAPSHOT;
    return ISOTILE_OK;
}

static isotile_status find_snapshot(struct porter *porter, size_t lane, struct fetch *fetch,
                                    isotile_error *err) {
    const struct scheme *scheme = &porter->scheme;
    size_t end = fetch->end;
    size_t least = max_size(fetch->order.known_snapshot + 1,
                            end - min_size(end, fetch->order.most_replayed / KV_PAGE_TOKENS));
    fetch->phase = ENDED;
    if (least > end)
        return ISOTILE_OK;
    size_t first = scheme_snapshot_start(scheme, least);
    struct store_item *items = malloc((end - first) * sizeof *items);
    if (!items)
        return error_no_memory(err);
    for (size_t block = first; block < end; block++)
        items[block - first] =
            scheme_item(scheme, scheme_snapshot_kind(scheme), &fetch->keys[block]);
    isotile_status status =
        porter->store->calls->touch(porter->store, lane, items, end - first, err);
    for (size_t block = first, run = first; status == ISOTILE_OK && block < end; block++) {
        size_t start = scheme_snapshot_start(scheme, block + 1);
        if (items[block - first].presence != STORE_PRESENT) {
            run = block + 1;
        } else if (block + 1 >= least && run <= start) {
            fetch->phase = READING_SNAPSHOT;
            fetch->at = start;
            fetch->end = block + 1;
        }
    }
    free(items);
    return status;
}

static void lose_time(const struct porter *porter, struct fetch *fetch, double seconds) {
    fetch->lost_seconds = fmax(0, fetch->lost_seconds + seconds);
    fetch->has_ended |= fetch->lost_seconds > porter->timeout_seconds;
}

bool fetch_take_turn(struct porter *porter, size_t lane) {
    struct fetch *fetch = porter->fetches;
    if (!fetch || porter->n_fetched_bytes >= MOST_FETCHED_BYTES)
        return false;
    porter->fetches = fetch->next;
    fetch->has_ended = porter->is_down;
    if (fetch->has_ended)
        return true;
    fetch->is_at_work = true;
    struct batch batch = {0};
    isotile_error err;
    double start = clock_seconds();
    porter_begin_work(porter, lane);
    isotile_status status = fetch->phase == FINDING_SNAPSHOT
                                ? find_snapshot(porter, lane, fetch, &err)
                                : read_batch(porter, lane, fetch, &batch, &err);
    double seconds = clock_seconds() - start;
    double lost_seconds = porter_lost_seconds(seconds, batch.n_found_bytes);
    fetch->has_ended = !porter_end_work(porter, lane, status, &err) || fetch->phase == ENDED;
    lose_time(porter, fetch, lost_seconds);
    for (struct fetch **link = &porter->fetches; *link;) {
        lose_time(porter, *link, lost_seconds / (STORE_LANES - 1));
        if ((*link)->has_ended)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
    fetch->is_at_work = false;
    porter->counts.n_corrupt += batch.n_corrupt;
    porter->counts.read_seconds += batch.pages.first ? seconds : 0;
    for (struct cargo *cargo; (cargo = cargo_pop(&batch.pages));)
        cargo_push(&fetch->ready, cargo);
    if (fetch->is_closed)
        destroy(porter, fetch);
    else if (!fetch->has_ended)
        enqueue(porter, fetch);
    return true;
}
