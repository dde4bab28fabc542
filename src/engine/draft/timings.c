#include "engine/draft/timings.h"

#include <math.h>

enum {
    EXACT_ROWS = 16, /* beyond them, a class is an eighth of a doubling */
    FRESH_STEPS = 512
};

/* A row costs at least so much of a sequence's share of the step. */
static const double least_row_cost = 0.03;

static size_t class_of(size_t n_rows) {
    size_t shift = 0;
    while (n_rows >> shift >= EXACT_ROWS)
        shift++;
    return min_size(TIMING_CLASSES - 1, (n_rows >> shift) + shift * EXACT_ROWS / 2);
}

static bool is_alike(const struct timing *timing, size_t n_sequences) {
    return 4 * timing->n_sequences <= 5 * n_sequences && 4 * n_sequences <= 5 * timing->n_sequences;
}

static bool is_valid(const struct timings *timings, const struct timing *timing,
                     size_t n_sequences) {
    return timing->is_confirmed && timings->n_steps - timing->step < FRESH_STEPS &&
           is_alike(timing, n_sequences);
}

double timings_blend(double estimate, double sample) {
    return estimate + (sample < estimate ? 0.25 * (sample - estimate)
                                         : 0.125 * fmin(sample - estimate, 0.25 * estimate));
}

void timings_add(struct timings *timings, size_t n_sequences, size_t n_rows, double seconds) {
    struct timing *own = &timings->classes[class_of(n_rows)];
    bool is_known = own->step && is_alike(own, n_sequences);
    if (is_known) {
        double expected = own->seconds * (double)n_rows / own->n_rows;
        seconds = is_valid(timings, own, n_sequences)
                      ? timings_blend(expected, seconds)
                      : fmin(own->is_confirmed ? 1.25 * expected : expected, seconds);
    }
    *own = (struct timing){(double)n_rows, seconds, n_sequences, is_known, ++timings->n_steps};
}

bool timings_estimate(const struct timings *timings, size_t n_sequences, size_t n_drafts,
                      double *seconds) {
    struct timing known[TIMING_CLASSES + 1];
    size_t n_known = 1, base = class_of(n_sequences);
    if (!is_valid(timings, &timings->classes[base], n_sequences))
        return false;
    known[0] = timings->classes[base];
    for (size_t i = base + 1; i < TIMING_CLASSES; i++)
        if (is_valid(timings, &timings->classes[i], n_sequences))
            known[n_known++] = timings->classes[i];
    /* More rows take no less time, which also corrects a lone slow step. */
    double least_slope = least_row_cost * known[0].seconds / known[0].n_rows;
    for (size_t i = n_known - 1; i-- > 0;)
        known[i].seconds =
            fmin(known[i].seconds,
                 known[i + 1].seconds - least_slope * (known[i + 1].n_rows - known[i].n_rows));
    const struct timing *last = &known[n_known - 1];
    double slope = n_known > 1
                       ? (last->seconds - known[0].seconds) / (last->n_rows - known[0].n_rows)
                       : 4 * least_slope;
    known[n_known] = (struct timing){last->n_rows + 1, last->seconds + slope};
    for (size_t extra = 0, i = 0; extra <= n_drafts; extra++) {
        double n_rows = (double)(n_sequences + extra);
        while (i + 1 < n_known && known[i + 1].n_rows <= n_rows)
            i++;
        seconds[extra] = known[i].seconds + (known[i + 1].seconds - known[i].seconds) *
                                                (n_rows - known[i].n_rows) /
                                                (known[i + 1].n_rows - known[i].n_rows);
    }
    return true;
}
