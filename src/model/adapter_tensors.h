/* adapter_tensors: sorts the tensors of a PEFT adapter by what they do, and gives each the name and
 * the shape of the model's tensor that it does this to. Private to this layer. */
#pragma once

#include "model/adapter_config.h"
#include "model/model.h"

enum adapter_use {
    ADAPTER_REPLACES,
    ADAPTER_ADDS,
    ADAPTER_RESCALES, /* DoRA's magnitudes, repeated for each input */
    N_ADAPTER_USES
};

struct adapter_tensors {
    struct tensor_set sets[N_ADAPTER_USES];
    bool saves_base; /* a replaced matrix is the frozen base of a delta, not a trained copy */
};

/* The sets are in the arena, and borrow the files of the given one. */
isotile_status adapter_sort_tensors(struct tensor_set given, const struct adapter_config *config,
                                    const struct model_config *model, struct arena *arena,
                                    struct adapter_tensors *sorted, isotile_error *err);
