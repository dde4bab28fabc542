#include "engine/draft/admission.h"

#include <stdlib.h>

static int likeliest_first(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    if (a->survival != b->survival)
        return a->survival > b->survival ? -1 : 1;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return (a->proposal > b->proposal) - (a->proposal < b->proposal);
}

struct admission admit_drafts(struct proposal *const *proposals, size_t n_proposals,
                              double n_own_tokens, const double *seconds, size_t most_drafts,
                              struct candidate *scratch) {
    size_t n_candidates = 0;
    for (uint32_t i = 0; i < n_proposals; i++) {
        double survival = 1;
        proposals[i]->n_verified = 0;
        for (uint32_t k = 0; k < proposals[i]->n_drafts; k++)
            scratch[n_candidates++] =
                (struct candidate){survival *= proposals[i]->confidences[k], k, i};
    }
    qsort(scratch, n_candidates, sizeof *scratch, likeliest_first);
    struct admission best = {0, n_own_tokens, seconds[0]};
    double n_tokens = best.n_tokens;
    for (size_t n = 1; n <= min_size(n_candidates, most_drafts); n++) {
        n_tokens += scratch[n - 1].survival;
        if (n_tokens / seconds[n] > best.n_tokens / best.seconds)
            best = (struct admission){n, n_tokens, seconds[n]};
    }
    for (size_t i = 0; i < best.n_drafts; i++)
        proposals[scratch[i].proposal]->n_verified++;
    return best;
}
