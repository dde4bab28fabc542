/* bind: finds the stored tensor for each weight that a config calls for. Private to this layer. */
#pragma once

#include "model/model.h"

/* Fills in the model's weights, roles and frequencies. `type` is DTYPE_COUNT to keep each matrix as
 * stored. */
isotile_status model_bind(struct model *model, enum dtype type, isotile_error *err);

/* A weight outside the roles. */
struct named_weight {
    const char *name;
    size_t n_outputs, n_inputs; /* a vector has no inputs */
    enum presence presence;
    bool keeps_type;
    const struct weight **weight; /* gets it, or stays NULL */
};

/* The same for a drafter's backbone, which has only the layers and the final norm in its roles. It
 * leaves room for one more weight. */
isotile_status model_bind_backbone(struct model *model, enum dtype type,
                                   const struct named_weight *others, size_t n_others,
                                   isotile_error *err);

isotile_status bind_compare_tensors(const struct stored_tensor *a, const struct stored_tensor *b,
                                    bool *is_same, isotile_error *err);
