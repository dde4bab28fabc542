/* coupling: a drafter samples with the target's settings and the target's noise, so that where
 * their distributions are close, so are their picks. */
#pragma once

#include "engine/sequence.h"

/* A drafter's tokens: `ids` has the target's for each, ascending, or is NULL if they
 * are the same. */
struct draft_vocabulary {
    const int32_t *ids;
    size_t size;
};

/* The settings for a sequence's next draft. Their adjustments are in the drafter's own ids, and are
 * appended to a list with room for `most`, or left out if they do not fit. */
struct sample_settings coupled_settings(const struct sequence *sequence,
                                        struct draft_vocabulary vocabulary,
                                        struct sample_adjustment *adjustments,
                                        size_t *n_adjustments, size_t most);
