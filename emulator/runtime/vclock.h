/* vclock: a vector clock. For each stream, it holds how many of that stream's tasks are certain to
 * be over at some point of the program. A clock with `n` of zero knows nothing. */
#pragma once

#include "base/util.h"

enum {
    MAX_STREAMS = 1024
};

struct vclock {
    size_t n;
    uint64_t ticks[MAX_STREAMS]; /* those from `n` on are unset, and stand for zero */
};

static inline uint64_t vclock_get(const struct vclock *clock, size_t stream) {
    return stream < clock->n ? clock->ticks[stream] : 0;
}

static inline void vclock_raise(struct vclock *clock, size_t stream, uint64_t tick) {
    while (clock->n <= stream)
        clock->ticks[clock->n++] = 0;
    if (clock->ticks[stream] < tick)
        clock->ticks[stream] = tick;
}

static inline void vclock_join(struct vclock *clock, const struct vclock *other) {
    for (size_t i = 0; i < other->n; i++)
        vclock_raise(clock, i, other->ticks[i]);
}

static inline void vclock_copy(struct vclock *clock, const struct vclock *other) {
    clock->n = 0;
    vclock_join(clock, other);
}
