/* states: the slots that hold recurrent layers' state, and how a sequence gets its own back after a
 * hit in the prefix cache.
 *
 * A running sequence has one slot, which each step takes further. Drafts, and a row whose mask may
 * be late, stay tentative until the next step (ops/delta.h), so nothing is ever undone.
 *
 * The other slots are snapshots: copies of a state at the end of a page, under that page's key. A
 * sequence goes on from the last one in its cached prefix, and the rows from there to the end of
 * that prefix store nothing in its pages. It leaves snapshots
 *   - where it parts from the cached prefix, or from a sequence that waits for it;
 *   - at the last two boundaries of its prompt, since a chat's next turn may spell the end anew;
 *   - at the last boundary that it has passed;
 *   - within its prompt at positions that double, so that the first sequence to share only a part
 *     of it finds at least half of that.
 * A snapshot is left out if no slot is free. One thread at a time. */
#pragma once

#include "engine/page_pool.h"
#include "engine/step.h"

enum {
    MOST_HELD_SNAPSHOTS = DELTA_MAX_COPIES + 4
};

/* With a NULL pool, all functions do nothing. */
struct states {
    struct page_pool *pool;
    const struct page_pool *lasting; /* has the keys */
    size_t first_doubling;           /* a position, at the end of a page */
    uint64_t n_replayed;             /* rows that were computed again after a hit */
};

/* A sequence's part. */
struct sequence_state {
    bool has_slot, has_source, has_run;
    bool is_imported; /* its slot came from the store, and the cache has no copy */
    int32_t slot;
    int32_t source;  /* the snapshot that it goes on from, until its first step */
    size_t position; /* the tokens that are final */
    size_t fork;     /* where a waiting sequence parts from it */
    size_t n_held;
    struct snapshot {
        size_t position;
        int32_t slot;
        bool is_kept; /* else the next one takes its place */
    } held[MOST_HELD_SNAPSHOTS];
};

struct sequence;

/* Finds the last snapshot in the sequence's cached prefix, and holds it. */
void states_find(struct states *states, struct sequence *sequence);

/* Whether the sequence has or can have its slot; and takes that. */
bool states_have_room(const struct states *states, const struct sequence *sequence);
void states_claim(struct states *states, struct sequence *sequence);

/* Its slot is about to get the state at this position from elsewhere. Returns the slot. */
int32_t states_import(struct states *states, struct sequence *sequence, size_t position);

/* For a sequence that has its cached prefix: lowers `n_computed` to where its state is. */
void states_resume(struct states *states, struct sequence *sequence);

/* Has `leader` leave a snapshot after the pages that `follower` can share with it. */
void states_expect(const struct states *states, struct sequence *leader,
                   const struct sequence *follower);

/* Adds the run of the step's rows from `first_row` on, which end with the sequence's drafts. */
void states_add_run(struct states *states, struct sequence *sequence, size_t first_row,
                    struct step *step);

/* Offers the cache the snapshots whose pages have keys. */
void states_publish(struct states *states, struct sequence *sequence);

/* Give up what it need not hold, or all. Its ordinary pages must still be there, and no step may be
 * half filled, since two runs of one step cannot have the same slot. */
void states_trim(struct states *states, struct sequence *sequence);
void states_release(struct states *states, struct sequence *sequence);
