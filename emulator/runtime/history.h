/* history: the accesses to one allocation that the host does not know to be over.
 *
 * It keeps a list for each stream, so work on a single stream only ever appends. A list that grows
 * long is rid of its repeats, and if that is not enough, of its older half: the checker may then
 * miss a race, but never invents one. A zeroed struct is empty. */
#pragma once

#include "stream.h"

struct record {
    uint64_t tick;
    const char *call, *name;
    bool is_written, is_replayed;
    struct footprint footprint;
};

struct history {
    struct stream_history {
        struct stream *stream;
        uint64_t last_tick;
        struct record *records; /* by rising tick */
        size_t n_records, capacity;
    } * streams;
    size_t n_streams, capacity;
};

/* Notes an operand of the task that `stream` gets next. With the checker off it keeps just the
 * tick, except for the NULL stream, whose work is still put in order. */
void history_add(struct history *history, struct stream *stream, const struct task *task,
                 const struct operand *operand);

/* An earlier access that conflicts with this one, and is not known to be over before new work on
 * `stream`, or on the host for NULL. Returns NULL if there is none. */
const struct record *history_find_conflict(const struct history *history,
                                           const struct stream *stream,
                                           const struct footprint *footprint, bool is_written,
                                           struct stream **other);

/* A stream whose work on the allocation really is not over yet, or NULL. */
const struct stream_history *history_find_busy(const struct history *history);

void history_free(struct history *history);
