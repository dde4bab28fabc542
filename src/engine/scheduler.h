/* scheduler: decides which rows of which sequences make up the next step. None of its decisions
 * changes any result.
 *
 * Sequences are served in the order of their turns. One starts when there are pages for all its
 * tokens, and shares those that the cache has, or that an earlier sequence is about to compute. If
 * a running one needs a page and none is left, the last in line gives up its own and is computed
 * again later.
 *
 * Each sequence that is generating gets a row. Those still in their prompts share a budget of rows,
 * which is small while others generate. It goes by turns to the first in line and to the one with
 * the least left, so a long prompt neither stalls short ones nor starves.
 *
 * A sequence's drafts follow its row. They take only pages that are to spare, and count as computed
 * only once they are accepted, so no rejected row reaches the prefix cache.
 *
 * A step looks down the line only as far as the last sequence that runs or could start, so the
 * length of the queue behind that costs it nothing.
 *
 * The scheduler borrows its sequences and its pool. One thread at a time. */
#pragma once

#include "engine/page_pool.h"
#include "engine/sequence.h"
#include "engine/store/keeper.h"

enum {
    MAX_PROMPT_OUTPUTS = 64, /* results in one step for rows of prompts that are being scored */
    MAX_REQUEST_ENDS = 1024
};

/* What an output of a step is for. */
struct ticket {
    struct sequence *sequence; /* NULL if it has been removed since */
    size_t position;
    size_t n_drafts; /* up to this row, whose token is the last of them */
};

struct scheduler {
    struct page_pool *pool; /* holds at least one whole context */
    struct windows windows;
    struct states states;
    struct keeper *keeper; /* NULL without a store */
    bool drafts_all_pages; /* a drafter's part of a page is computed with the rest */
    bool is_frozen;        /* no sequence gets a row */
    size_t max_streams, prefill_chunk, max_draft_rows;
    size_t most[STEP_PART_COUNT];
    struct sequence *first, *last;
    /* Has room for max_streams. Those that are loading fill it from the end. */
    struct sequence **chosen;
    size_t n_chosen, n_loading, n_spare_adjustments;
    uint64_t turn; /* the latest that has begun */
    size_t n_queued, n_running;
    uint64_t n_steps, n_preemptions, n_taken_back;
};

/* Works out `most` from the other limits and the windows. */
void scheduler_size_steps(struct scheduler *scheduler, size_t context, size_t n_vocab);

/* The budget of prompt rows while other sequences generate. */
size_t scheduler_busy_chunk(const struct scheduler *scheduler);

/* A sequence with `n_before` others of its request before it lets that many rounds of later
 * arrivals go first, so that a request of many choices does not shut out the rest. */
void scheduler_add(struct scheduler *scheduler, struct sequence *sequence, size_t n_before);

/* Releases the sequence's pages. Does nothing if it has been removed already. */
void scheduler_remove(struct scheduler *scheduler, struct sequence *sequence);

/* For a sequence that has all the pages that it can get from the cache and the store. */
void scheduler_settle(struct scheduler *scheduler, struct sequence *sequence);

/* Drops the result of a sequence's last row in the newest step. The row is computed again later,
 * which writes the same keys and values. */
void scheduler_take_back(struct scheduler *scheduler, struct ticket *ticket);

/* Offers the cache the pages that the sequence's newest tokens have filled. */
void scheduler_publish(struct scheduler *scheduler, struct sequence *sequence);

/* Chooses the next step's sequences. The results of all steps but the last must have been
 * delivered. */
void scheduler_choose(struct scheduler *scheduler);

/* Gives a chosen sequence pages for so many positions after its newest token, as far as they are to
 * spare. Returns for how many it has them. */
size_t scheduler_reserve(struct scheduler *scheduler, struct sequence *sequence, size_t n_ahead);

/* Takes a draft's row as computed if all drafts up to it were accepted, and returns that. */
bool scheduler_accept(const struct ticket *ticket);

/* Fills in a step of the chosen for its forward pass, which must then be queued, and a ticket for
 * each output. It may lower a proposal's n_verified. A step may have no rows. */
void scheduler_fill(struct scheduler *scheduler, struct step *step, struct ticket *tickets);
