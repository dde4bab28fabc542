/* fetch: reads the longest unbroken run of a sequence's blocks from the store, and then the latest
 * snapshot of its windows or its recurrent state that is worth having. It ends early if the store
 * is slow. */
#pragma once

#include "engine/store/porter.h"

struct fetch_order {
    size_t first, end;     /* the blocks that are wanted */
    size_t known_snapshot; /* only one after more blocks than this is */
    size_t most_replayed;  /* rows; an earlier snapshot would cost more than a replay */
};

/* ---- On the engine's thread ---- */

/* The caller fills in the keys of all blocks up to the end. NULL if the store is down. */
struct fetch *fetch_create(struct porter *porter, struct fetch_order order, struct digest **keys);
void fetch_submit(struct porter *porter, struct fetch *fetch);

/* The next page, which is then the caller's, or NULL. Blocks come in order, each followed by the
 * drafter's page if there is one, and then the snapshot. */
struct cargo *fetch_take(struct porter *porter, struct fetch *fetch, bool *has_ended);

/* Frees a page that was taken. */
void fetch_release(struct porter *porter, struct cargo *cargo);

void fetch_close(struct porter *porter, struct fetch *fetch);

/* ---- On a reading thread, with the lock ---- */

/* Does one batch of some fetch. Returns false if none has work. */
bool fetch_take_turn(struct porter *porter, size_t lane);
