/* weights: how a weight matrix lies on the device, for ACLNN's own matmuls.
 *
 * F32, F16 and BF16 keep their rows. Q8_0, Q5_0, Q4_0, IQ4_NL and MXFP4 become rows of signed codes
 * of 8 bits, or of 4 for Q4_0, followed by rows of F16 scales. For MXFP4 that is exact for scales
 * from 2^-24 to 2^15. The other types, FP8 among them, and rows that are not several whole blocks,
 * are widened to F16, since the quantised matmul cannot express them. */
#pragma once

#include "backends/ascend/script.h"

struct weight_views {
    view values; /* [outputs][inputs] */
    view scales; /* [outputs][blocks]; absent unless the values are codes */
    size_t n_bytes;
};

struct weight_views weight_views_of(const struct tensor *weight);

/* Turns quantised rows of a model file into rows of the two views. */
void weight_convert(const struct tensor *weight, const void *rows, size_t n_rows, void *values,
                    uint16_t *scales);
