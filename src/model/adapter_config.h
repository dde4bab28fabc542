/* adapter_config: adapter_config.json, as PEFT saves it. Private to this layer. */
#pragma once

#include "base/json.h"

struct adapter_config {
    const char *where; /* for messages */
    json_t *json;
    size_t rank;
    double alpha;
    bool is_rank_stabilised, is_dora, ties_head;
};

/* Reads the rest from `json`, and refuses by name what cannot be merged. */
isotile_status adapter_config_read(struct adapter_config *config, isotile_error *err);

/* The rank and the scale of a module, or of a parameter that was targeted by its own name. */
isotile_status adapter_config_find(const struct adapter_config *config, const char *module,
                                   const char *parameter, size_t *rank, float *scale,
                                   isotile_error *err);
