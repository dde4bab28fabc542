/* sequence: a growing list of tokens, how to sample its next one, and its place in the KV cache.
 * It is what the scheduler works on. Each choice of a request is one. */
#pragma once

#include "base/hash.h"
#include "engine/draft/proposal.h"
#include "engine/guide.h"
#include "engine/picker.h"
#include "engine/states.h"
#include "engine/windows.h"
#include "ops/attention.h"

#include <stdatomic.h>

struct sequence;

struct sequence_calls {
    /* The sequence has a place in the KV cache for the first time. */
    void (*begin)(struct sequence *sequence);
    /* Receives the result of the row at `position`, and takes over its logits, if it asked for them
     * and there was memory. Returns whether the sequence goes on; then, past the prompt, the
     * function has appended the token. */
    bool (*deliver)(struct sequence *sequence, size_t position, const struct sample_result *result,
                    float *logits);
    /* The device or the grammar has failed. The function removes the sequence. */
    void (*fail)(struct sequence *sequence, const isotile_error *failure);
    /* For one that awaits the store and has ended: the store has its first blocks, up to this key,
     * which is NULL for none. The function removes the sequence. */
    void (*stored)(struct sequence *sequence, size_t n_blocks, const struct digest *last_key);
};

struct sequence {
    const struct sequence_calls *calls;
    int32_t *tokens;
    size_t n_tokens, n_prompt, most_tokens;
    struct picker picker;
    struct guide *guide; /* NULL without a grammar */
    bool wants_logits;
    size_t
        n_hidden; /* if not 0, it samples nothing, and gets hidden states of this width as logits */
    const _Atomic size_t *hold_at; /* no position from here on is computed for now */
    size_t next_output;            /* the first position whose result has not been asked for */

    /* Sequences share pages if they have the same root and the same tokens up to there. */
    struct digest root_key;
    bool keeps_pages; /* they stay in the cache for later sequences */
    bool awaits_store;

    /* The scheduler's. A position counts as computed once its step is queued. */
    struct sequence *previous, *next;
    bool is_queued, has_begun;
    uint64_t turn;
    size_t end;         /* the step being planned may go up to here; 0 if it has nothing to do */
    size_t last_output; /* the place of its newest result in that result's step */
    int32_t *pages;
    size_t n_pages, n_keyed_pages, n_computed;
    struct digest last_key;
    size_t n_stored; /* positions that came from the cache, if it computes some of them again */
    struct window_pages window;
    struct sequence_state state;

    /* The keeper's. */
    struct load *load; /* while its pages come from the store */
    bool is_parked;    /* it has ended, and holds its pages until they are there */
    size_t n_saved_pages;

    /* The speculator's. */
    struct proposal proposal;
    struct draft_counts *counts; /* of its request */
    void *drafter_memory;        /* freed with the sequence */
    size_t n_draft_computed;     /* by a draft model, in the same pages */
};

/* Copies the tokens. The sequence wants the result of its last token only. Free it whether or not
 * this succeeds. */
isotile_status sequence_init(struct sequence *sequence, const int32_t *tokens, size_t n_tokens,
                             size_t most_tokens, isotile_error *err);
void sequence_free(struct sequence *sequence);

void sequence_append(struct sequence *sequence, int32_t token);

/* How many positions it could compute now. The last one's token may still be on the device. */
static inline size_t sequence_length(const struct sequence *sequence) {
    return min_size(max_size(sequence->n_prompt, sequence->next_output + 1),
                    sequence->most_tokens - 1);
}

/* A row whose result is wanted has to be computed, and so has the rest of its page. */
static inline size_t sequence_sharable_pages(const struct sequence *sequence) {
    return min_size(sequence->next_output, sequence->end - 1) / KV_PAGE_TOKENS;
}

/* Those that a later request with its prompt can share. */
static inline size_t sequence_prompt_pages(const struct sequence *sequence) {
    return (sequence->n_prompt - 1) / KV_PAGE_TOKENS;
}

/* Its next page has come from elsewhere. */
static inline void sequence_add_keyed_page(struct sequence *sequence, const struct digest *key) {
    sequence->last_key = *key;
    sequence->n_keyed_pages++;
    sequence->n_computed += KV_PAGE_TOKENS;
}
