/* porter: the threads that carry pages between an engine and its store, so that no step waits for
 * I/O. One writes and the others read. Their jobs are those of fetch.h and save.h.
 *
 * A store that cannot be reached, or keeps a thread past the timeout, is down: all jobs end, and no
 * new one begins until it answers a probe. Any thread may call these functions. */
#pragma once

#include "engine/store/scheme.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    WRITING_LANE = 0,
    BATCH_BYTES = 4 << 20, /* of one call to the store, unless a page is larger */
    BATCH_ITEMS = 128,
    MOST_FETCHED_BYTES = 64 << 20, /* that wait for the engine */
    MOST_COPIED_BYTES = 256 << 20  /* that wait for the store */
};

/* A page in the host's memory, laid out as the device has it. */
struct cargo {
    struct cargo *next;
    struct save *save; /* NULL if it was fetched */
    enum page_kind kind;
    size_t index; /* its block, or its item in the save */
    _Alignas(16) char page[];
};

struct cargo_list {
    struct cargo *first, *last;
};

struct porter_counts {
    uint64_t n_written, n_dropped, n_corrupt, n_errors;
    double read_seconds;
};

struct porter {
    struct store *store;
    struct scheme scheme;
    double timeout_seconds;
    void (*wake)(void *context); /* has the engine's thread look at its jobs */
    void *context;
    _Atomic size_t n_jobs, n_fetched_bytes, n_copied_bytes;

    pthread_mutex_t lock;
    pthread_cond_t has_reading, has_writing, has_changed;
    struct fetch *fetches;
    struct save *saves;
    struct porter_lane {
        struct porter *porter;
        pthread_t thread;
        bool has_started;
        double busy_since; /* 0 unless it is at work without the lock */
        struct buf objects;
    } lanes[STORE_LANES];
    bool is_down, is_probed, is_stopping;
    double next_probe;
    isotile_error problem; /* why it is down, or has refused the last call */
    struct porter_counts counts;
};

/* Opens the store. Destroy the porter whether or not this succeeds. */
isotile_status porter_create(const isotile_engine_options *options, struct porter **porter,
                             isotile_error *err);

/* Fails if the store rejects its configuration, but not if it is down. */
isotile_status porter_start(struct porter *porter, void (*wake)(void *context), void *context,
                            isotile_error *err);

/* Gives the jobs some seconds to end, and then stops the threads. These two accept NULL. */
void porter_stop(struct porter *porter);
void porter_destroy(struct porter *porter);

/* While there are jobs, the engine's thread calls this often. It notices a call that hangs. */
void porter_watch(struct porter *porter);

isotile_status porter_check(struct porter *porter, isotile_error *err);
void porter_add_stats(struct porter *porter, isotile_engine_stats *stats);

/* ---- For the jobs ---- */

/* The first gives up the lock. The second takes it again, and returns whether the work
 * succeeded. */
void porter_begin_work(struct porter *porter, size_t lane);
bool porter_end_work(struct porter *porter, size_t lane, isotile_status status,
                     const isotile_error *err);

/* The part of a call's time that the bytes which it moved do not make up for, at 16 MiB a second. A
 * job gives up once it has lost a timeout so, be it in its own calls or behind those of others. */
static inline double porter_lost_seconds(double seconds, size_t n_bytes) {
    return seconds - (double)n_bytes / (16 << 20);
}

/* Gives the items memory, which lasts until the lane's next batch. */
isotile_status porter_lend_memory(struct porter *porter, size_t lane, struct store_item *items,
                                  size_t n_items, isotile_error *err);

/* A zeroed page, or NULL. */
struct cargo *cargo_create(struct porter *porter, struct save *save, enum page_kind kind,
                           size_t index);
void cargo_destroy(struct porter *porter, struct cargo *cargo);

void cargo_push(struct cargo_list *list, struct cargo *cargo);
struct cargo *cargo_pop(struct cargo_list *list); /* NULL if it is empty */
void cargo_clear(struct porter *porter, struct cargo_list *list);
