/* dspark_pass: makes a number of DSpark drafts for each of some sequences, in one run of one graph:
 * the backbone on each sequence's block, and then for each position in turn the Markov head, the
 * sampler and the confidence head. One thread at a time. */
#pragma once

#include "engine/draft/drafter.h"
#include "model/dspark.h"

struct dspark_pass;

/* It borrows all of these. */
struct dspark_parts {
    const struct dspark *dspark;
    const struct layer_cache *caches;
    struct tensor token_ids; /* on the device; may be absent */
};

/* Destroy the pass whether or not this succeeds. */
isotile_status dspark_pass_create(const struct dspark_parts *parts, size_t n_drafts,
                                  const struct drafter_setting *setting, struct dspark_pass **pass,
                                  isotile_error *err);
void dspark_pass_destroy(struct dspark_pass *pass);

/* Waits for the device. */
isotile_status dspark_pass_run(struct dspark_pass *pass, const struct draft_round *round,
                               isotile_error *err);

struct dspark_guess {
    int32_t token;  /* may be SAMPLE_FAILED */
    float estimate; /* calibrated: that it is right if those before it are */
};

/* Draft `k` for sequence `i` of the last round. */
struct dspark_guess dspark_pass_guess(const struct dspark_pass *pass,
                                      const struct draft_round *round, size_t i, size_t k);
