/* sum: the order in which operators add floats.
 *
 * It is ascending, so a row's result does not depend on its batch. With the setting sums_by_shape
 * it depends on the whole shape instead, as it may in a vendor's kernels. */
#pragma once

#include "opapi/view.h"

enum {
    SUM_ASCENDING = 1,
    SUM_MAX_LANES = 62
};

/* The number of partial sums for an operator on this tensor. Unless it is SUM_ASCENDING, changing
 * the length of any one axis by less than 61 changes it. */
size_t sum_lanes(const struct view *view);

/* Element i goes to partial sum i mod n_lanes, and those are added from the last to the first. */
float sum_floats(const float *x, size_t n, size_t n_lanes);

/* The same for each of several rows that lie end to end, and faster. */
void sum_rows(float *sums, const float *x, size_t n_rows, size_t n, size_t n_lanes);

/* Running sums, which start afresh every n_lanes elements and add the total before. `to` may be
 * `x`. */
void sum_running(float *to, const float *x, size_t n, size_t n_lanes);
