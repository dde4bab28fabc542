#include "history.h"

#include "base/buf.h"
#include "settings.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_RECORDS = 1 << 15,
    N_BUCKETS = 2 * MAX_RECORDS
};

static void drop_oldest(struct stream_history *list, size_t n) {
    list->n_records -= n;
    memmove(list->records, list->records + n, list->n_records * sizeof *list->records);
}

static size_t bucket_of(const struct record *record) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = (uint64_t)record->footprint.start * odd + (uint64_t)record->footprint.end;
    return (size_t)((hash ^ hash >> 29) * odd >> 32) % N_BUCKETS;
}

static bool is_same_access(const struct record *a, const struct record *b) {
    return a->is_written == b->is_written && a->footprint.rank == b->footprint.rank &&
           memcmp(&a->footprint, &b->footprint, footprint_size(&a->footprint)) == 0;
}

/* Keeps the latest of equal accesses: what is unordered with an earlier one is so with that. */
static void drop_repeats(struct stream_history *list) {
    uint32_t *buckets = calloc(N_BUCKETS, sizeof *buckets); /* indices plus one */
    if (!buckets)
        return;
    struct record *records = list->records;
    size_t first_kept = list->n_records;
    for (size_t i = list->n_records; i-- > 0;) {
        size_t bucket = bucket_of(&records[i]);
        while (buckets[bucket] && !is_same_access(&records[buckets[bucket] - 1], &records[i]))
            bucket = (bucket + 1) % N_BUCKETS;
        if (buckets[bucket])
            continue;
        memmove(&records[--first_kept], &records[i], sizeof *records);
        buckets[bucket] = (uint32_t)first_kept + 1;
    }
    free(buckets);
    drop_oldest(list, first_kept);
}

/* Each way of making room frees a good part of the list, so that appends stay cheap. */
static bool make_room(struct stream_history *list, uint64_t host_tick) {
    size_t n = list->n_records;
    if (n < list->capacity && n < MAX_RECORDS)
        return true;
    if (n > 0 && list->records[n / 2].tick <= host_tick) {
        drop_oldest(list, n / 2 + 1);
    } else if (n == MAX_RECORDS) {
        drop_repeats(list);
        if (list->n_records > MAX_RECORDS / 4 * 3)
            drop_oldest(list, list->n_records - MAX_RECORDS / 2);
    }
    return ARRAY_RESERVE(list->records, list->capacity, list->n_records + 1);
}

static struct stream_history *list_of(struct history *history, struct stream *stream) {
    for (size_t i = 0; i < history->n_streams; i++)
        if (history->streams[i].stream == stream)
            return &history->streams[i];
    if (!ARRAY_RESERVE(history->streams, history->capacity, history->n_streams + 1))
        return NULL;
    history->streams[history->n_streams] = (struct stream_history){.stream = stream};
    return &history->streams[history->n_streams++];
}

void history_add(struct history *history, struct stream *stream, const struct task *task,
                 const struct operand *operand) {
    struct stream_history *list = list_of(history, stream);
    if (!list)
        return;
    uint64_t host_tick = stream_known_tick(NULL, stream);
    if (list->last_tick <= host_tick)
        list->n_records = 0;
    list->last_tick = stream_last_tick(stream) + 1;
    if (!(stream->is_default || settings_is_checking()) || !make_room(list, host_tick))
        return;
    struct record *record = &list->records[list->n_records++];
    record->tick = list->last_tick;
    record->call = task->call;
    record->name = operand->name;
    record->is_written = operand->is_written;
    record->is_replayed = task->is_captured;
    memcpy(&record->footprint, &operand->footprint, footprint_size(&operand->footprint));
}

const struct record *history_find_conflict(const struct history *history,
                                           const struct stream *stream,
                                           const struct footprint *footprint, bool is_written,
                                           struct stream **other) {
    for (size_t i = 0; i < history->n_streams; i++) {
        const struct stream_history *list = &history->streams[i];
        if (list->stream == stream)
            continue;
        uint64_t known_tick = stream_known_tick(stream, list->stream);
        for (size_t k = list->n_records; k-- > 0 && list->records[k].tick > known_tick;) {
            const struct record *record = &list->records[k];
            if ((is_written || record->is_written) &&
                footprint_overlaps(footprint, &record->footprint)) {
                *other = list->stream;
                return record;
            }
        }
    }
    return NULL;
}

const struct stream_history *history_find_busy(const struct history *history) {
    for (size_t i = 0; i < history->n_streams; i++)
        if (!queue_is_done(history->streams[i].stream->queue, history->streams[i].last_tick))
            return &history->streams[i];
    return NULL;
}

void history_free(struct history *history) {
    for (size_t i = 0; i < history->n_streams; i++)
        free(history->streams[i].records);
    free(history->streams);
    *history = (struct history){0};
}
