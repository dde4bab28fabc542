/* kv_append: spreads OP_KV_APPEND over a pool, as pieces of one head and some rows. A token's keys
 * are scattered over a cache line for each element, so even a few rows are worth sharing. */
#pragma once

#include "base/pool.h"
#include "ops/op.h"

/* `append` is the operator's kernel or its definition. */
void cpu_spread_kv_append(op_range_fn *append, const struct op *op, struct pool *pool);
