/* scheduler: decides which rows of which sequences make up the next step, and runs it.
 *
 * Sequences are served oldest first. Each one that is generating gets a row, and those still in
 * their prompts share a budget of rows, so a long prompt does not stall the others. A sequence
 * starts when there are pages for all its tokens. If a running one needs a page and none is left,
 * the youngest gives up its own and is computed again later. None of this changes any result.
 *
 * The scheduler borrows its sequences, pool and runner. One thread at a time. */
#pragma once

#include "engine/page_pool.h"
#include "engine/runner.h"
#include "engine/sequence.h"

/* How many results one sequence gets from one step at most. Only scoring wants more than one. */
enum {
    SEQUENCE_MAX_OUTPUTS = 64
};

struct scheduler {
    struct runner *runner;
    struct page_pool *pool; /* holds at least one whole context */
    size_t max_streams, prefill_chunk;
    size_t most[STEP_PART_COUNT];
    bool has_prefix_cache;
    struct sequence *oldest;
};

/* Works out `most` from the other limits. */
void scheduler_size_steps(struct scheduler *scheduler, size_t context, size_t n_vocab);

void scheduler_add(struct scheduler *scheduler, struct sequence *sequence);

/* Releases the sequence's pages. Does nothing if it has ended already. */
void scheduler_remove(struct scheduler *scheduler, struct sequence *sequence);

/* Runs one step and delivers its results. `*n_rows` is zero if there was nothing to do. */
isotile_status scheduler_step(struct scheduler *scheduler, size_t *n_rows, isotile_error *err);
