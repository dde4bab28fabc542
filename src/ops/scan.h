/* scan: prefix sums of f32 in one fixed order, which a vector or threaded version can keep.
 *
 * The input is cut into groups of 16 and blocks of 1024. A group is scanned as a tree, the group
 * totals of a block are chained, and so are the block totals. An output is
 * (earlier blocks) + ((earlier groups) + (its place in the group)). It never depends on later
 * input, and non-negative input gives non-decreasing output. */
#pragma once

#include <stddef.h>

/* `sums` may be `x`. */
void scan_f32(const float *x, size_t n, float *sums);
