/* stream: the streams, and what each of them and the host know to be over.
 *
 * The host has one clock for all its threads. The runtime cannot see a client's mutexes and joins,
 * so it takes its calls to be ordered as they arrive. Whatever the host knows, all later work knows
 * too. A struct stream is never freed: a later stream takes it over, and its ticks go on. */
#pragma once

#include "device.h"
#include "queue.h"
#include "vclock.h"

struct stream {
    aclrtStream handle; /* NULL while nobody has it */
    aclrtContext context;
    struct origin origin;
    bool is_default;
    size_t index; /* in every clock */
    char name[48];
    struct queue *queue;
    struct graph *capture; /* that it records into, or NULL */
    size_t lane;           /* in that */
    struct update *update; /* of a task group, that it collects; or NULL */
    uint64_t polled_tick;  /* the furthest that the host has asked about */
    struct vclock clock;   /* what is over when its last task is */
};

/* What a call makes of a stream that is not of the thread's context. */
enum stream_use {
    STREAM_LAUNCH,   /* an error */
    STREAM_TRANSFER, /* a warning */
    STREAM_OBSERVE   /* nothing */
};

aclError stream_find(aclrtStream handle, enum stream_use use, struct stream **stream,
                     const char *call);
aclError stream_create(const struct context *context, bool is_default, aclrtStream *handle,
                       const char *call);

/* Kills the handle, and waits for the work as stream_await does. */
void stream_destroy(struct stream *stream, const char *call);

/* Walks the live streams, from a cursor of zero, and ends with NULL. */
struct stream *stream_next(size_t *cursor);

static inline uint64_t stream_last_tick(const struct stream *stream) {
    return vclock_get(&stream->clock, stream->index);
}

/* The last tick of `other` that is over before new work on `stream`, or on the host for NULL. */
uint64_t stream_known_tick(const struct stream *stream, const struct stream *other);

/* Takes over the reference. */
void stream_push(struct stream *stream, struct task *task);

/* Has later work wait for a point in `other`, at which its clock was `clock`. */
aclError stream_follow(struct stream *stream, struct stream *other, const struct vclock *clock,
                       const char *call);

/* ---- The host's waits. Each drops the lock meanwhile. ---- */

/* The checker learns nothing from this one. */
void stream_await_unseen(struct stream *stream, uint64_t tick);

void stream_await(struct stream *stream, uint64_t tick);

/* Waits for all that the clock covers, and returns the first fault in that. */
aclError stream_synchronize(const struct vclock *clock, const char *call);

/* Like that if the point in `stream` is over. If not, it only sees to it that it will be.
 * Unless the checker is off, a point that the host has neither waited for nor asked about is not
 * over, so that a single query orders nothing, however late it comes. */
aclError stream_poll(struct stream *stream, const struct vclock *clock, bool *is_over);
