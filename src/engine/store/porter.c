#include "engine/store/porter.h"

#include "base/clock.h"
#include "base/system.h"
#include "engine/store/fetch.h"
#include "engine/store/save.h"

#include <stdlib.h>

enum {
    WRITER_PATIENCE = 15 /* timeouts; it also evicts */
};

static const double usual_timeout_seconds = 2, probe_seconds = 0.5, closing_seconds = 10;

/* ---- Cargo ---- */

static size_t cargo_bytes(const struct porter *porter, enum page_kind kind) {
    return sizeof(struct cargo) + porter->scheme.forms[kind].codec.page_bytes;
}

struct cargo *cargo_create(struct porter *porter, struct save *save, enum page_kind kind,
                           size_t index) {
    struct cargo *cargo = calloc(1, cargo_bytes(porter, kind));
    if (!cargo)
        return NULL;
    *cargo = (struct cargo){NULL, save, kind, index};
    *(save ? &porter->n_copied_bytes : &porter->n_fetched_bytes) += cargo_bytes(porter, kind);
    return cargo;
}

void cargo_destroy(struct porter *porter, struct cargo *cargo) {
    *(cargo->save ? &porter->n_copied_bytes : &porter->n_fetched_bytes) -=
        cargo_bytes(porter, cargo->kind);
    free(cargo);
}

void cargo_push(struct cargo_list *list, struct cargo *cargo) {
    cargo->next = NULL;
    *(list->first ? &list->last->next : &list->first) = cargo;
    list->last = cargo;
}

struct cargo *cargo_pop(struct cargo_list *list) {
    struct cargo *cargo = list->first;
    list->first = cargo ? cargo->next : NULL;
    return cargo;
}

void cargo_clear(struct porter *porter, struct cargo_list *list) {
    for (struct cargo *cargo; (cargo = cargo_pop(list));)
        cargo_destroy(porter, cargo);
}

/* ---- The store's health ---- */

static void go_down(struct porter *porter) {
    porter->is_down = true;
    porter->next_probe = clock_seconds() + probe_seconds;
    pthread_cond_signal(&porter->has_writing);
}

static bool hangs(const struct porter *porter) {
    bool is_overdue = false;
    for (size_t lane = 0; lane < STORE_LANES; lane++) {
        double since = porter->lanes[lane].busy_since;
        is_overdue |=
            since > 0 && clock_seconds() - since >
                             porter->timeout_seconds * (lane == WRITING_LANE ? WRITER_PATIENCE : 1);
    }
    return is_overdue;
}

static void give_up_waiting(struct porter *porter) {
    error_write(&porter->problem, ISOTILE_ERR_NETWORK, "the KV store does not answer within %g s",
                porter->timeout_seconds);
    porter->counts.n_errors++;
    go_down(porter);
}

void porter_watch(struct porter *porter) {
    pthread_mutex_lock(&porter->lock);
    if (!porter->is_down && hangs(porter))
        give_up_waiting(porter);
    pthread_mutex_unlock(&porter->lock);
}

void porter_begin_work(struct porter *porter, size_t lane) {
    porter->lanes[lane].busy_since = clock_seconds();
    pthread_mutex_unlock(&porter->lock);
}

bool porter_end_work(struct porter *porter, size_t lane, isotile_status status,
                     const isotile_error *err) {
    pthread_mutex_lock(&porter->lock);
    porter->lanes[lane].busy_since = 0;
    if (status == ISOTILE_OK)
        return true;
    porter->problem = *err;
    porter->counts.n_errors += !porter->is_down;
    if (status == ISOTILE_ERR_NETWORK || status == ISOTILE_ERR_INVALID)
        go_down(porter);
    return false;
}

isotile_status porter_lend_memory(struct porter *porter, size_t lane, struct store_item *items,
                                  size_t n_items, isotile_error *err) {
    struct buf *objects = &porter->lanes[lane].objects;
    size_t n_bytes = 0;
    for (size_t i = 0; i < n_items; i++)
        n_bytes += items[i].n_bytes;
    buf_truncate(objects, 0);
    char *next = buf_extend(objects, n_bytes);
    if (!next) {
        buf_free(objects);
        return error_no_memory(err);
    }
    for (size_t i = 0; i < n_items; next += items[i++].n_bytes)
        items[i].bytes = next;
    return ISOTILE_OK;
}

static void probe(struct porter *porter) {
    isotile_error err;
    porter_begin_work(porter, WRITING_LANE);
    isotile_status status = porter->store->calls->probe(porter->store, WRITING_LANE, &err);
    if (porter_end_work(porter, WRITING_LANE, status, &err) && !hangs(porter)) {
        porter->is_down = false;
        porter->problem.status = ISOTILE_OK;
    }
    porter->next_probe = clock_seconds() + probe_seconds;
    porter->is_probed = true;
    pthread_cond_broadcast(&porter->has_changed);
}

isotile_status porter_check(struct porter *porter, isotile_error *err) {
    pthread_mutex_lock(&porter->lock);
    isotile_status status = porter->problem.status;
    if (status != ISOTILE_OK)
        error_write(err, status, "%s", porter->problem.message);
    pthread_mutex_unlock(&porter->lock);
    return status;
}

void porter_add_stats(struct porter *porter, isotile_engine_stats *stats) {
    pthread_mutex_lock(&porter->lock);
    stats->n_store_writes = porter->counts.n_written;
    stats->n_store_drops = porter->counts.n_dropped;
    stats->n_store_corrupt = porter->counts.n_corrupt;
    stats->n_store_errors = porter->counts.n_errors;
    stats->store_read_microseconds = (uint64_t)(porter->counts.read_seconds * 1e6);
    pthread_mutex_unlock(&porter->lock);
}

/* ---- Threads ---- */

static bool wait_until(struct porter *porter, pthread_cond_t *condition, double time) {
    return system_wait_until(condition, &porter->lock, time);
}

static void take_writing_turn(struct porter *porter) {
    if (save_take_turn(porter))
        porter->wake(porter->context);
    else if (!porter->is_down)
        pthread_cond_wait(&porter->has_writing, &porter->lock);
    else if (clock_seconds() < porter->next_probe)
        wait_until(porter, &porter->has_writing, porter->next_probe);
    else
        probe(porter);
}

static void *lane_main(void *argument) {
    struct porter_lane *own = argument;
    struct porter *porter = own->porter;
    size_t lane = (size_t)(own - porter->lanes);
    system_name_thread(lane == WRITING_LANE ? "store writer" : "store reader");
    pthread_mutex_lock(&porter->lock);
    while (!porter->is_stopping) {
        if (lane == WRITING_LANE)
            take_writing_turn(porter);
        else if (fetch_take_turn(porter, lane))
            porter->wake(porter->context);
        else
            pthread_cond_wait(&porter->has_reading, &porter->lock);
    }
    pthread_mutex_unlock(&porter->lock);
    return NULL;
}

isotile_status porter_create(const isotile_engine_options *options, struct porter **out,
                             isotile_error *err) {
    struct porter *porter = *out = calloc(1, sizeof *porter);
    if (!porter)
        return error_no_memory(err);
    pthread_mutex_init(&porter->lock, NULL);
    system_init_condition(&porter->has_reading);
    system_init_condition(&porter->has_writing);
    system_init_condition(&porter->has_changed);
    double timeout = options->kv_store_timeout_seconds;
    if (!(timeout >= 0 && timeout <= 3600))
        return error_set(err, ISOTILE_ERR_INVALID, "--kv-store-timeout must be from 0 to 3600");
    if (options->no_prefix_cache)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--kv-store needs the prefix cache; leave out --no-prefix-cache");
    porter->timeout_seconds = timeout >= 1e-3 ? timeout
                              : timeout > 0   ? 1e-3
                                              : usual_timeout_seconds;
    porter->is_down = true;
    struct store_options settings = {options->kv_store, options->kv_store_bytes,
                                     porter->timeout_seconds};
    return store_open(&settings, &porter->store, err);
}

isotile_status porter_start(struct porter *porter, void (*wake)(void *context), void *context,
                            isotile_error *err) {
    porter->wake = wake;
    porter->context = context;
    for (struct porter_lane *lane = porter->lanes; lane < porter->lanes + STORE_LANES; lane++) {
        lane->porter = porter;
        TRY(system_start_thread(&lane->thread, lane_main, lane, err));
        lane->has_started = true;
    }
    double deadline = clock_seconds() + porter->timeout_seconds;
    pthread_mutex_lock(&porter->lock);
    while (!porter->is_probed && wait_until(porter, &porter->has_changed, deadline))
        continue;
    if (!porter->is_probed)
        give_up_waiting(porter);
    pthread_mutex_unlock(&porter->lock);
    return porter_check(porter, err) == ISOTILE_ERR_INVALID ? ISOTILE_ERR_INVALID : ISOTILE_OK;
}

void porter_stop(struct porter *porter) {
    if (!porter)
        return;
    double deadline = clock_seconds() + closing_seconds;
    pthread_mutex_lock(&porter->lock);
    while (porter->saves && wait_until(porter, &porter->has_changed, deadline))
        continue;
    porter->is_stopping = porter->is_down = true;
    pthread_cond_broadcast(&porter->has_reading);
    pthread_cond_broadcast(&porter->has_writing);
    pthread_mutex_unlock(&porter->lock);
    for (struct porter_lane *lane = porter->lanes; lane < porter->lanes + STORE_LANES; lane++)
        if (lane->has_started)
            pthread_join(lane->thread, NULL);
}

void porter_destroy(struct porter *porter) {
    if (!porter)
        return;
    save_free_all(porter);
    for (size_t lane = 0; lane < STORE_LANES; lane++)
        buf_free(&porter->lanes[lane].objects);
    store_close(porter->store);
    scheme_free(&porter->scheme);
    pthread_cond_destroy(&porter->has_changed);
    pthread_cond_destroy(&porter->has_writing);
    pthread_cond_destroy(&porter->has_reading);
    pthread_mutex_destroy(&porter->lock);
    free(porter);
}
