/* drafter: guesses the next tokens of sequences. A guess is only ever compared with the model's own
 * pick, so a drafter decides about speed and nothing else. All calls come from one thread at a
 * time.
 *
 * A drafter with a network keeps its keys and values in memory of its own, but by the sequences'
 * page lists. The prefix cache and preemption therefore apply to it as they do to the target. */
#pragma once

#include "engine/budget.h"
#include "engine/page_pool.h"
#include "engine/sequence.h"
#include "model/decoder.h"

struct drafter;
struct kv_memory;

struct drafter_setting {
    const struct budget *budget;
    const size_t *most; /* of each step_part, in the target's steps */
    struct page_pool *pool;
    struct allocator *allocator;
    struct stream *stream;
};

struct draft_round {
    /* Each has an empty proposal, all its tokens but the newest computed, and pages for its limit
     * of drafts and for the drafter's lookahead. */
    struct sequence *const *sequences;
    const size_t *limits;
    size_t n_sequences;
    /* What a second and a row of verification are worth in tokens. Zero: draft up to the limits. */
    double tokens_per_second, cutoff;
    double catch_up_seconds; /* result: spent on positions that it had missed */
};

struct drafter_calls {
    void (*destroy)(struct drafter *drafter);
    /* Loads its weights, after the target's. May be NULL. */
    isotile_status (*start)(struct drafter *drafter, const struct drafter_setting *setting,
                            isotile_error *err);
    /* It may use the stream, on which nothing else is under way. */
    isotile_status (*propose)(struct drafter *drafter, struct draft_round *round,
                              isotile_error *err);
    /* What it expects to gain for a sequence whose newest token is still on the device, in tokens.
     * NULL if it cannot tell. */
    double (*foresee)(struct drafter *drafter, struct sequence *sequence, size_t limit);
};

/* A drafter's own struct begins with this. */
struct drafter {
    const struct drafter_calls *calls;
    const char *kind;
    size_t most_drafts;          /* that it can make */
    size_t lookahead;            /* positions after the newest token that it writes */
    const struct model *network; /* NULL if it has none */

    /* Set by `start`. */
    struct decoder_tap tap; /* on the target's steps, which then fill its pages */
    const struct kv_memory *kv;
};

/* Accepts NULL. */
static inline void drafter_destroy(struct drafter *drafter) {
    if (drafter)
        drafter->calls->destroy(drafter);
}

/* Greedy picks are easier to guess, so drafters keep their tallies apart. */
static inline bool is_greedy(const struct sequence *sequence) {
    return sequence->picker.settings.temperature == 0;
}

/* Looks the end of the text up in the text itself. */
isotile_status ngram_drafter_create(struct drafter **drafter, isotile_error *err);

/* These take over what they are given, also if they fail. The small model has the target's ids. */
isotile_status model_drafter_create(struct model *model, struct drafter **drafter,
                                    isotile_error *err);
struct dspark;
isotile_status dspark_drafter_create(struct dspark *dspark, struct drafter **drafter,
                                     isotile_error *err);
