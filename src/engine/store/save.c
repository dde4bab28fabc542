#include "engine/store/save.h"

#include "base/clock.h"
#include "engine/page_pool.h"
#include "store/object.h"

#include <math.h>
#include <stdlib.h>

enum {
    WAITER_PATIENCE = 4, /* timeouts, for a call before its own and three of those */
    MOST_SAVES = 1024,
    MOST_WAITING_PAGES = 1 << 18
};

enum phase {
    NEW,     /* the writing thread has its items */
    COPYING, /* up to `n_asked`, of which `n_under_way` have not been delivered */
    FINISHED
};

struct save {
    struct save *next;
    struct save_order order;
    enum phase phase;
    size_t n_asked, n_under_way;
    struct cargo_list copied;
    size_t n_written_bytes;
    double lost_seconds;
    struct store_item items[];
};

static void destroy(struct porter *porter, struct save *save) {
    cargo_clear(porter, &save->copied);
    free(save->order.pages);
    free(save);
    porter->n_jobs--;
    pthread_cond_broadcast(&porter->has_changed);
}

/* A block is of no use without those before it. */
static void drop_rest(struct porter *porter, struct save *save) {
    for (; save->n_asked < save->order.n_pages; save->n_asked++)
        porter->counts.n_dropped += save->items[save->n_asked].presence != STORE_PRESENT;
}

/* ---- On the engine's thread ---- */

bool save_submit(struct porter *porter, struct save_order order) {
    struct save *save = calloc(1, sizeof *save + order.n_pages * sizeof *save->items);
    for (size_t i = 0; save && i < order.n_pages; i++)
        save->items[i] = scheme_item(&porter->scheme, order.pages[i].kind, &order.pages[i].key);
    pthread_mutex_lock(&porter->lock);
    struct save **link = &porter->saves;
    size_t n_saves = 0, n_pages = 0;
    for (; *link && (!order.waiter || (*link)->order.waiter); link = &(*link)->next, n_saves++)
        n_pages += (*link)->order.n_pages;
    bool has_room = order.waiter || (n_saves < MOST_SAVES && n_pages < MOST_WAITING_PAGES);
    bool is_taken = save && has_room && !porter->is_down;
    if (is_taken) {
        save->order = order;
        save->next = *link;
        *link = save;
        porter->n_jobs++;
        pthread_cond_signal(&porter->has_writing);
    } else {
        porter->counts.n_dropped += order.n_pages;
        free(order.pages);
        free(save);
    }
    pthread_mutex_unlock(&porter->lock);
    return is_taken;
}

static void gather(struct porter *porter, struct save *save, void *owner,
                   const struct save_calls *calls) {
    while (save->n_asked < save->order.n_pages && porter->n_copied_bytes < MOST_COPIED_BYTES &&
           calls->has_room(owner)) {
        const struct save_page *wanted = &save->order.pages[save->n_asked];
        bool is_missing = save->items[save->n_asked].presence != STORE_PRESENT;
        int32_t page = is_missing ? calls->find(owner, wanted) : NO_PAGE;
        struct cargo *cargo =
            page == NO_PAGE ? NULL : cargo_create(porter, save, wanted->kind, save->n_asked);
        if (cargo) {
            calls->copy(owner, page, cargo);
            save->n_under_way++;
        }
        if (is_missing && !cargo && wanted->kind == PAGE_LASTING)
            drop_rest(porter, save);
        else
            save->n_asked++;
    }
    if (save->n_asked == save->order.n_pages && save->n_under_way == 0)
        pthread_cond_signal(&porter->has_writing);
}

void save_gather(struct porter *porter, void *owner, const struct save_calls *calls) {
    pthread_mutex_lock(&porter->lock);
    for (struct save *save = porter->saves; save && !porter->is_down; save = save->next)
        if (save->order.owner == owner && save->phase == COPYING &&
            save->n_asked < save->order.n_pages)
            gather(porter, save, owner, calls);
    pthread_mutex_unlock(&porter->lock);
}

void save_deliver(struct porter *porter, struct cargo *cargo, bool is_filled) {
    pthread_mutex_lock(&porter->lock);
    cargo->save->n_under_way--;
    if (is_filled)
        cargo_push(&cargo->save->copied, cargo);
    else
        cargo_destroy(porter, cargo);
    pthread_cond_signal(&porter->has_writing);
    pthread_mutex_unlock(&porter->lock);
}

static size_t count_stored(const struct save *save) {
    size_t n = 0;
    while (save->phase == FINISHED && n < save->order.n_blocks &&
           save->items[n].presence == STORE_PRESENT)
        n++;
    return n;
}

/* A waiter does not wait for a store that hangs or crawls. */
struct sequence *save_reap(struct porter *porter, const void *owner, size_t *n_stored) {
    struct sequence *waiter = NULL;
    pthread_mutex_lock(&porter->lock);
    for (struct save **link = &porter->saves, *save; !waiter && (save = *link);) {
        bool is_own = save->order.owner == owner;
        bool is_late =
            porter->is_down || save->lost_seconds > WAITER_PATIENCE * porter->timeout_seconds;
        if (is_own && (save->phase == FINISHED || is_late)) {
            waiter = save->order.waiter;
            save->order.waiter = NULL;
            *n_stored = waiter ? count_stored(save) : 0;
        }
        if (is_own && save->phase == FINISHED) {
            *link = save->next;
            destroy(porter, save);
        } else {
            link = &save->next;
        }
    }
    pthread_mutex_unlock(&porter->lock);
    return waiter;
}

void save_detach(struct porter *porter, const struct sequence *waiter) {
    pthread_mutex_lock(&porter->lock);
    for (struct save *save = porter->saves; save; save = save->next)
        if (save->order.waiter == waiter)
            save->order.waiter = NULL;
    pthread_mutex_unlock(&porter->lock);
}

void save_free_all(struct porter *porter) {
    for (struct save *save; (save = porter->saves);) {
        porter->saves = save->next;
        destroy(porter, save);
    }
}

/* ---- On the writing thread ---- */

static bool touch(struct porter *porter, struct save *save) {
    isotile_error err;
    porter_begin_work(porter, WRITING_LANE);
    isotile_status status = porter->store->calls->touch(porter->store, WRITING_LANE, save->items,
                                                        save->order.n_pages, &err);
    return porter_end_work(porter, WRITING_LANE, status, &err);
}

static isotile_status pack_and_write(struct porter *porter, const struct save *save,
                                     struct cargo *const *cargos, struct store_item *items,
                                     size_t n, isotile_error *err) {
    TRY(porter_lend_memory(porter, WRITING_LANE, items, n, err));
    for (size_t i = 0; i < n; i++) {
        codec_encode(&porter->scheme.forms[cargos[i]->kind].codec,
                     save->order.pages[cargos[i]->index].block, cargos[i]->page,
                     object_payload(&items[i]));
        object_seal(&items[i]);
    }
    return porter->store->calls->write(porter->store, WRITING_LANE, items, n, err);
}

static void write_batch(struct porter *porter, struct save *save) {
    struct cargo *cargos[BATCH_ITEMS];
    struct store_item items[BATCH_ITEMS];
    size_t n = 0;
    for (size_t n_bytes = 0; save->copied.first && n < BATCH_ITEMS && n_bytes < BATCH_BYTES;
         n_bytes += items[n++].n_bytes) {
        cargos[n] = cargo_pop(&save->copied);
        items[n] = save->items[cargos[n]->index];
    }
    isotile_error err;
    isotile_status status = ISOTILE_OK;
    if (!porter->is_down) {
        porter_begin_work(porter, WRITING_LANE);
        status = pack_and_write(porter, save, cargos, items, n, &err);
        if (porter_end_work(porter, WRITING_LANE, status, &err) && !porter->is_down)
            porter->problem.status = ISOTILE_OK;
    }
    if (status != ISOTILE_OK)
        drop_rest(porter, save);
    for (size_t i = 0; i < n; i++) {
        bool is_written = items[i].presence == STORE_PRESENT;
        save->n_written_bytes += is_written ? items[i].n_bytes : 0;
        ++*(is_written ? &porter->counts.n_written : &porter->counts.n_dropped);
        cargo_destroy(porter, cargos[i]);
    }
}

static bool lacks_any(const struct save *save) {
    for (size_t i = 0; i < save->order.n_pages; i++)
        if (save->items[i].presence != STORE_PRESENT)
            return true;
    return false;
}

static bool advance(struct porter *porter, struct save *save) {
    if (save->phase == NEW) {
        if (porter->is_down || !touch(porter, save))
            drop_rest(porter, save);
        save->phase = save->n_asked == 0 && lacks_any(save) ? COPYING : FINISHED;
        return true;
    }
    if (save->phase == FINISHED)
        return false;
    if (porter->is_down)
        drop_rest(porter, save);
    if (save->copied.first) {
        write_batch(porter, save);
        return true;
    }
    if (save->n_asked < save->order.n_pages || save->n_under_way > 0)
        return false;
    if (save->n_written_bytes > 0 && !porter->is_down)
        touch(porter, save);
    save->phase = FINISHED;
    return true;
}

bool save_take_turn(struct porter *porter) {
    for (struct save *save = porter->saves; save; save = save->next) {
        double start = clock_seconds();
        size_t n_before = save->n_written_bytes;
        if (!advance(porter, save))
            continue;
        double lost =
            porter_lost_seconds(clock_seconds() - start, save->n_written_bytes - n_before);
        for (struct save *other = porter->saves; other; other = other->next)
            other->lost_seconds = fmax(0, other->lost_seconds + lost);
        return true;
    }
    return false;
}
