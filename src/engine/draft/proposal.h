/* proposal: a guess at a sequence's next tokens, and the running counts of how such
 * guesses fare. */
#pragma once

#include "base/util.h"

#include <stdatomic.h>

enum {
    MAX_DRAFTS = 16,
    DEFAULT_DRAFTS = 5,
    MAX_LOOKAHEAD = 32 /* positions after the newest token that a drafter may need pages for */
};

/* Of the drafts of one kind whose forerunners were all right. A zeroed struct knows nothing. */
struct tally {
    float n_hits, n_trials;
};

struct proposal {
    size_t first; /* the position of the first draft */
    size_t n_drafts, n_verified;
    int32_t tokens[MAX_DRAFTS];
    float confidences[MAX_DRAFTS];     /* that each is right if all before it are */
    struct tally *tallies[MAX_DRAFTS]; /* which learn whether it was */
};

/* The fields of isotile_speculation. */
struct draft_counts {
    _Atomic uint64_t n_steps, n_drafted, n_verified, n_accepted;
    _Atomic uint64_t n_accepted_at[MAX_DRAFTS]; /* by their places in a proposal */
};

/* Older trials fade, so that a tally follows the work at hand. */
static inline void tally_add(struct tally *tally, bool is_hit) {
    const float kept = 1 - 1.0f / 128;
    *tally = (struct tally){tally->n_hits * kept + (float)is_hit, tally->n_trials * kept + 1};
}

/* The drafter's own estimate counts as two trials. Returns the draft's confidence. */
static inline float proposal_add(struct proposal *proposal, int32_t token, struct tally *tally,
                                 float estimate) {
    size_t k = proposal->n_drafts++;
    proposal->tokens[k] = token;
    proposal->tallies[k] = tally;
    return proposal->confidences[k] = (tally->n_hits + 2 * estimate) / (tally->n_trials + 2);
}

/* How many of its first `n` drafts are expected to be accepted. */
static inline double proposal_yield(const struct proposal *proposal, size_t n) {
    double yield = 0;
    while (n-- > 0)
        yield = proposal->confidences[n] * (1 + yield);
    return yield;
}
