/* bind: finds the stored tensor for each weight that a config calls for. Private to this layer. */
#pragma once

#include "model/model.h"

/* Fills in the model's weights, roles and frequencies. `type` is DTYPE_COUNT to keep each matrix as
 * stored. */
isotile_status model_bind(struct model *model, enum dtype type, isotile_error *err);
