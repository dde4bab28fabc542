/* suggestion: the name that a mistyped word most likely meant. */
#pragma once

#include "base/util.h"

/* Start with only the first two set. */
struct suggestion {
    const char *word;
    size_t n_bytes;
    const char *best;  /* NULL if no name is close */
    const char *rival; /* another that is as close, or NULL */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);
