/* agree: what the ranks settle before their first step. All call these at the same point. */
#pragma once

#include "engine/budget.h"
#include "runtime/collectives.h"

/* Fails on every rank, naming the difference, unless all have the same options and the same
 * `numerics`, which is a digest of all that decides the bits. */
isotile_status agree_on_model(struct collectives *job, const isotile_engine_options *options,
                              const struct model *model, struct device *device,
                              struct digest numerics, isotile_error *err);

/* Lowers the sizes to those of the rank with the least memory. */
isotile_status agree_on_budget(struct collectives *job, struct budget *budget, isotile_error *err);
