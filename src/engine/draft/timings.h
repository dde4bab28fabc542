/* timings: how long a step of decoding takes by its number of rows, learnt from live steps. What
 * was measured long ago, or with many more or fewer sequences, no longer counts. Where nothing is
 * known the estimate is hopeful, so that it gets tried. A zeroed struct knows nothing. */
#pragma once

#include "base/util.h"

enum {
    TIMING_CLASSES = 96
};

struct timings {
    struct timing {
        double n_rows, seconds;
        size_t n_sequences;
        bool is_confirmed; /* by a second step, since any one may have been disturbed */
        uint64_t step;     /* when it was last measured */
    } classes[TIMING_CLASSES];
    uint64_t n_steps;
};

/* Noise only ever adds time, so a slow sample moves an estimate less than a quick one. */
double timings_blend(double estimate, double sample);

void timings_add(struct timings *timings, size_t n_sequences, size_t n_rows, double seconds);

/* Writes the seconds of a step of these sequences with 0 to `n_drafts` rows more. Returns false if
 * a step without any must be measured first. */
bool timings_estimate(const struct timings *timings, size_t n_sequences, size_t n_drafts,
                      double *seconds);
