/* No other header includes this one, because some clients declare the operator themselves. */
#ifndef ISOTILE_ACLNN_ROTARY_POSITION_EMBEDDING_H
#define ISOTILE_ACLNN_ROTARY_POSITION_EMBEDDING_H

#include "aclnn/aclnn_base.h"

/* x * cos + rot(x) * sin, with tables that broadcast to x. Along the last axis, rot([1, 2, 3, 4])
 * is [-3, -4, 1, 2] in mode 0 and [-2, 1, -4, 3] in mode 1. */
ISOTILE_ACLNN_OPERATOR(RotaryPositionEmbedding, const aclTensor *x, const aclTensor *cos,
                       const aclTensor *sin, int64_t mode, aclTensor *out);

#endif
