/* heap: the blocks behind one render's values. The run owns them all.
 *
 * Only loops make garbage without bound, so only loops collect it, between iterations. Whatever C
 * code further up the stack holds at that moment was allocated before the loop began. The collector
 * therefore keeps all those older blocks and what they refer to, and needs no list of roots. */
#pragma once

#include "base/util.h"

#include <stdalign.h>

struct run;

/* Holds `capacity` values, or else `capacity` bytes of text followed by as many marks. */
struct block {
    struct block *older;
    struct block *next_to_scan;
    uint32_t used, capacity;
    bool holds_values, is_reached;
    alignas(int64_t) char data[];
};

struct block *jheap_alloc(struct run *run, size_t capacity, bool holds_values);

/* The state of the heap when a loop began. */
struct epoch {
    struct block *newest;
    size_t collect_at_bytes;
};

struct epoch jheap_epoch(const struct run *run);

/* If the heap has grown enough, frees the blocks made in the epoch that neither an older block nor
 * the run's output leads to. */
void jheap_collect(struct run *run, struct epoch *epoch);

void jheap_free(struct run *run);
