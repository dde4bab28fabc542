/* budget: turns the engine's options into sizes that fit the model and the memory at hand. */
#pragma once

#include "model/model.h"

struct drafter;

struct budget {
    enum dtype kv_type;
    bool is_kv_on_host; /* though the device is another */
    size_t context, prefill_chunk, max_streams;
    size_t n_drafts, max_draft_rows; /* for a sequence, and in a step; 0 without a drafter */
    bool verifies_all;
    size_t weight_bytes, drafter_bytes; /* the second is part of the first */
    size_t working_bytes; /* activations, logits and the like: an estimate on the high side */
    size_t page_bytes, n_pages;
    size_t n_kept_pages; /* what the prefix cache may add to the memory that sequences need */
};

/* Checks the options, and gives the sizes as they would be with memory to spare. They include the
 * drafter, which may be NULL. */
isotile_status budget_plan(const struct model *model, const struct drafter *drafter,
                           struct device *device, const isotile_engine_options *options,
                           struct budget *budget, isotile_error *err);

/* The memory needed with one full context. */
size_t budget_total_bytes(const struct budget *budget);

/* Lowers the sizes that the options left open until they fit, or says what does not. Of the
 * weights, `loaded_bytes` are already on the device. */
isotile_status budget_fit(struct budget *budget, const isotile_engine_options *options,
                          struct device *device, size_t loaded_bytes, isotile_error *err);
