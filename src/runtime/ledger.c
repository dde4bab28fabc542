#include "runtime/ledger.h"

#include "base/clock.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_BUFFER = 4096
};

/* It keeps its buffer or timer for the next use. */
struct entry {
    struct entry *next;
    uint64_t ticket;
    void *pinned;
    size_t capacity;
    void *timer;
    double queued_seconds;
    void *graph;
    void *to; /* the buffer's content or the timer's time goes here, unless it is NULL */
    size_t n_bytes;
    bool adds_counts;
};

struct ledger {
    const struct ledger_calls *calls;
    struct stream *stream;
    pthread_mutex_t lock;
    struct entry *open, **last_open, *spare;
    uint64_t n_entries;

    /* The device tells times only as the distance between two events, in a float. So each is
     * measured from the one before. */
    struct entry *last_stamp;
    double last_seconds;
};

isotile_status ledger_create(const struct ledger_calls *calls, struct stream *stream,
                             struct ledger **out, isotile_error *err) {
    struct ledger *ledger = *out = calloc(1, sizeof *ledger);
    if (!ledger)
        return error_no_memory(err);
    *ledger = (struct ledger){calls, stream, .last_open = &ledger->open};
    pthread_mutex_init(&ledger->lock, NULL);
    return ISOTILE_OK;
}

static void put_aside(struct ledger *ledger, struct entry *entry) {
    if (!entry)
        return;
    entry->next = ledger->spare;
    ledger->spare = entry;
}

void ledger_destroy(struct ledger *ledger) {
    if (!ledger)
        return;
    ledger_settle(ledger, UINT64_MAX, false);
    put_aside(ledger, ledger->last_stamp);
    for (struct entry *entry = ledger->spare, *next; entry; entry = next) {
        next = entry->next;
        if (entry->pinned)
            ledger->calls->pinned_destroy(ledger->stream, entry->pinned);
        if (entry->timer)
            ledger->calls->timer_destroy(ledger->stream, entry->timer);
        free(entry);
    }
    pthread_mutex_destroy(&ledger->lock);
    free(ledger);
}

static struct entry *take_spare(struct ledger *ledger, size_t capacity, bool has_timer) {
    pthread_mutex_lock(&ledger->lock);
    struct entry **link = &ledger->spare;
    while (*link && ((*link)->capacity != capacity || ((*link)->timer != NULL) != has_timer))
        link = &(*link)->next;
    struct entry *entry = *link;
    if (entry)
        *link = entry->next;
    pthread_mutex_unlock(&ledger->lock);
    return entry;
}

static isotile_status take(struct ledger *ledger, size_t n_bytes, bool has_timer,
                           struct entry **out, isotile_error *err) {
    size_t capacity = n_bytes ? SMALLEST_BUFFER : 0;
    while (capacity < n_bytes)
        capacity *= 2;
    if ((*out = take_spare(ledger, capacity, has_timer)))
        return ISOTILE_OK;
    struct entry *entry = calloc(1, sizeof *entry);
    isotile_status status = entry ? ISOTILE_OK : error_no_memory(err);
    if (entry && (entry->capacity = capacity))
        status = ledger->calls->pinned_create(ledger->stream, capacity, &entry->pinned, err);
    else if (entry && has_timer)
        status = ledger->calls->timer_create(ledger->stream, &entry->timer, err);
    if (status == ISOTILE_OK)
        *out = entry;
    else
        free(entry);
    return status;
}

/* Passes on the status of the call that queued the entry's work. */
static isotile_status enter(struct ledger *ledger, struct entry *entry, void *to, size_t n_bytes,
                            isotile_status status) {
    entry->to = status == ISOTILE_OK ? to : NULL;
    entry->n_bytes = n_bytes;
    entry->next = NULL;
    pthread_mutex_lock(&ledger->lock);
    entry->ticket = ++ledger->n_entries;
    *ledger->last_open = entry;
    ledger->last_open = &entry->next;
    pthread_mutex_unlock(&ledger->lock);
    return status;
}

isotile_status ledger_upload(struct ledger *ledger, void *to, const void *from, size_t n_bytes,
                             isotile_error *err) {
    struct entry *entry;
    TRY(take(ledger, n_bytes, false, &entry, err));
    memcpy(entry->pinned, from, n_bytes);
    return enter(
        ledger, entry, NULL, 0,
        ledger->calls->copy(ledger->stream, to, entry->pinned, n_bytes, COPY_TO_DEVICE, err));
}

static isotile_status download(struct ledger *ledger, void *to, const void *from, size_t n_bytes,
                               bool adds_counts, isotile_error *err) {
    struct entry *entry;
    TRY(take(ledger, n_bytes, false, &entry, err));
    entry->adds_counts = adds_counts;
    return enter(
        ledger, entry, to, n_bytes,
        ledger->calls->copy(ledger->stream, entry->pinned, from, n_bytes, COPY_TO_HOST, err));
}

isotile_status ledger_download(struct ledger *ledger, void *to, const void *from, size_t n_bytes,
                               isotile_error *err) {
    return download(ledger, to, from, n_bytes, false, err);
}

isotile_status ledger_add_counts(struct ledger *ledger, void *to, const void *from, size_t n_bytes,
                                 isotile_error *err) {
    return download(ledger, to, from, n_bytes, true, err);
}

isotile_status ledger_stamp(struct ledger *ledger, double *when, isotile_error *err) {
    struct entry *entry;
    TRY(take(ledger, 0, true, &entry, err));
    entry->queued_seconds = clock_seconds();
    return enter(ledger, entry, when, 0,
                 ledger->calls->timer_record(ledger->stream, entry->timer, err));
}

isotile_status ledger_retire(struct ledger *ledger, void *graph, isotile_error *err) {
    struct entry *entry;
    TRY(take(ledger, 0, false, &entry, err));
    entry->graph = graph;
    return enter(ledger, entry, NULL, 0, ISOTILE_OK);
}

uint64_t ledger_ticket(struct ledger *ledger) {
    pthread_mutex_lock(&ledger->lock);
    uint64_t ticket = ledger->n_entries;
    pthread_mutex_unlock(&ledger->lock);
    return ticket;
}

/* The host's clock bounds the time on both sides, which keeps errors from adding up. Returns the
 * entry that is no longer needed. */
static struct entry *read_stamp(struct ledger *ledger, struct entry *entry) {
    struct entry *before = ledger->last_stamp;
    float milliseconds =
        before ? ledger->calls->milliseconds(ledger->stream, before->timer, entry->timer) : 0;
    double seconds = ledger->last_seconds + milliseconds / 1000.0;
    ledger->last_seconds = *(double *)entry->to =
        fmin(fmax(seconds, entry->queued_seconds), clock_seconds());
    ledger->last_stamp = entry;
    return before;
}

static void deliver(const struct entry *entry) {
    _Atomic uint64_t *totals = entry->to;
    const uint64_t *counts = entry->pinned;
    if (!entry->adds_counts)
        memcpy(entry->to, entry->pinned, entry->n_bytes);
    for (size_t i = 0; entry->adds_counts && i < entry->n_bytes / sizeof *counts; i++)
        if (counts[i])
            atomic_fetch_add_explicit(&totals[i], counts[i], memory_order_relaxed);
}

void ledger_settle(struct ledger *ledger, uint64_t ticket, bool has_succeeded) {
    pthread_mutex_lock(&ledger->lock);
    for (struct entry *entry; (entry = ledger->open) && entry->ticket <= ticket;) {
        ledger->open = entry->next;
        if (entry->graph)
            ledger->calls->graph_destroy(ledger->stream, entry->graph);
        entry->graph = NULL;
        if (has_succeeded && entry->to && entry->timer)
            entry = read_stamp(ledger, entry);
        else if (has_succeeded && entry->to)
            deliver(entry);
        put_aside(ledger, entry);
    }
    ledger->last_open = ledger->open ? ledger->last_open : &ledger->open;
    pthread_mutex_unlock(&ledger->lock);
}
