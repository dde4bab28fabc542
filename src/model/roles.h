/* roles: what a config says of each weight: its shape, and where it lies in its stored tensor.
 * Private to this layer. */
#pragma once

#include "model/model.h"

struct role_shape {
    size_t n_outputs, n_inputs; /* a vector has no inputs */
    enum presence weight, bias;
    size_t n_stored;  /* outputs of the stored tensor, if it has more than this weight's */
    size_t n_members; /* of a stack, whose members share the stored outputs evenly; else 0 */
    size_t n_rows;    /* of a table of vectors; else 0 */
    struct output_map map;
    bool is_turned; /* its inputs are the first of a member's stored outputs; a table is stored by
                     * its columns */
    bool is_exact;  /* a matrix that stays in F32, since small errors in it change choices */
    bool is_norm;
};

/* For the experts' roles, that of one expert. */
struct role_shape role_shape(const struct model_config *config, size_t layer,
                             enum weight_role role);
