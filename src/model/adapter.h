/* adapter: a PEFT LoRA adapter, checked against a model, as a patch (merge.h) for each weight that
 * it changes. Its low-rank factors are in memory; the modules that it replaces stay in its file. */
#pragma once

#include "model/model.h"

/* Whether the path is a folder with an adapter and no model. */
bool adapter_is_in(const char *path);

/* A folder as PEFT saves it, or else the content of its two files. */
struct adapter_source {
    const char *folder;
    const char *config_json;
    struct tensor_set tensors; /* borrowed while the adapter is open */
};

struct adapter;

isotile_status adapter_open(const struct adapter_source *source, const struct model *model,
                            struct adapter **adapter, isotile_error *err);
void adapter_close(struct adapter *adapter);

/* Whether it gives a head that is the embedding values of its own. */
bool adapter_unties(const struct adapter *adapter);

/* NULL if it leaves that weight alone. An untied head comes after the model's weights. */
const struct patch *adapter_patch(const struct adapter *adapter, size_t index);

/* Whether a merged matrix may have this type. Rounding a quantised one to its own grid again would
 * drop most of a small delta, so that happens only if a type was asked for. */
bool adapter_can_round(const struct model *model, enum dtype type);

/* Gives a model its patches before it is loaded. A matrix that may not keep its type gets F16. */
void adapter_attach(const struct adapter *adapter, struct model *model);
