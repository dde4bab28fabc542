/* digest: the pieces of model_hash, for weights that change. Private to this layer. */
#pragma once

#include "model/model.h"

/* Of the stored tensors behind the weights as they are now, without any adapter. */
isotile_status digest_present_content(const struct model *model, struct digest *content,
                                      isotile_error *err);

/* What that would be for a model that was loaded from the origins of these weights. */
isotile_status digest_content(struct weight_list list, struct digest *content, isotile_error *err);

/* Adds how a weight is stored, and the content of the members that it has. */
isotile_status digest_add_weight(const struct weight *weight, struct hasher *hasher,
                                 isotile_error *err);

/* Whether two models with as many layers would compute alike from the same weights. */
isotile_status digest_compare_designs(const struct model *model, const struct model *other,
                                      bool *is_alike, isotile_error *err);
