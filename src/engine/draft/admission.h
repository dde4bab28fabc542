/* admission: the confidence scheduler. Of all drafts in a batch it verifies the likeliest to be
 * accepted, and as many as give the most tokens a second. No token depends on that number, so it
 * looks past a first fall. */
#pragma once

#include "engine/draft/proposal.h"

struct candidate {
    double survival; /* the chance that it and all before it are accepted */
    uint32_t depth, proposal;
};

struct admission {
    size_t n_drafts;
    double n_tokens; /* expected, with each sequence's own */
    double seconds;
};

/* Sets each proposal's n_verified. `seconds` has the time of the step, drafting included, for 0 to
 * `most_drafts` drafts. `n_own_tokens` is what the step yields without any. `scratch` has room for
 * all drafts. */
struct admission admit_drafts(struct proposal *const *proposals, size_t n_proposals,
                              double n_own_tokens, const double *seconds, size_t most_drafts,
                              struct candidate *scratch);
