/* save: brings a sequence's pages into the store. The writing thread finds out which are missing,
 * the engine copies those out of its cache if it still has them, and the thread writes them. Then
 * it marks the chain as used from its end to its start, so that no block outlives its parent.
 *
 * A save that waits holds only keys. There is room for so many, and further ones are dropped,
 * unless a sequence awaits them. Those go first. */
#pragma once

#include "engine/store/porter.h"

struct sequence;

struct save_order {
    const void *owner;
    struct sequence *waiter;  /* may be NULL */
    size_t n_blocks, n_pages; /* the first pages are the lasting ones, in order */
    struct save_page {
        enum page_kind kind;
        size_t block;
        struct digest key;
    } * pages;
};

/* What the owner does for its saves. The porter's lock is held meanwhile. */
struct save_calls {
    /* Whether the next step can take one more page. */
    bool (*has_room)(void *owner);
    /* The page that holds this, or NO_PAGE. */
    int32_t (*find)(void *owner, const struct save_page *page);
    /* Has the next step fill the cargo, which then goes to save_deliver. */
    void (*copy)(void *owner, int32_t page, struct cargo *cargo);
};

/* ---- On the engine's thread ---- */

/* Takes over the pages, which are from malloc. Returns false if the save was dropped. */
bool save_submit(struct porter *porter, struct save_order order);

/* Has the owner copy what its saves lack. */
void save_gather(struct porter *porter, void *owner, const struct save_calls *calls);
void save_deliver(struct porter *porter, struct cargo *cargo, bool is_filled);

/* Gives a waiter whose save is over, and how many of its blocks the store has; or else NULL. Saves
 * that are over are freed on the way. */
struct sequence *save_reap(struct porter *porter, const void *owner, size_t *n_stored);

/* The sequence no longer waits. */
void save_detach(struct porter *porter, const struct sequence *waiter);

/* Once the threads have ended. */
void save_free_all(struct porter *porter);

/* ---- On the writing thread, with the lock ---- */

/* Takes some save one stage further. Returns false if none has work. */
bool save_take_turn(struct porter *porter);
