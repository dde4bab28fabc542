/* elements: HCCL's data types, and the reductions over them. */
#pragma once

#include "hccl/hccl_types.h"

#include <stddef.h>

struct element_type {
    const char *name;
    size_t size_bytes;
    /* total[i] = op(total[i], next[i]), at any alignment. Integers wrap, and NaN spreads. */
    void (*reduce)(HcclReduceOp op, char *total, const char *next, size_t count);
};

extern const struct element_type element_types[HCCL_DATA_TYPE_RESERVED];
extern const char *const reduction_names[HCCL_REDUCE_RESERVED];
