/* budget: turns the engine's options into sizes that fit the model and the memory at hand. */
#pragma once

#include "engine/slot_layout.h"

struct collectives;
struct drafter;

struct budget {
    struct kv_shape kv;
    struct window_reach reach;
    bool has_short_replay;
    bool is_kv_on_host; /* though the device is another */
    size_t context, prefill_chunk, max_streams;
    size_t n_drafts, max_draft_rows; /* for a sequence, and in a step; 0 without a drafter */
    bool verifies_all;
    size_t weight_bytes, drafter_bytes; /* the second is part of the first */
    size_t working_bytes; /* activations, logits and the like: an estimate on the high side */
    size_t n_neighbours;  /* other ranks that use the host's memory */
    size_t page_bytes[N_KV_REGIONS];
    size_t slot_bytes, drafter_slot_bytes; /* 0 without recurrent layers; the first has both */
    size_t kept_bytes; /* what the prefix cache may add to the memory that sequences need */
};

/* A drafter's network keeps all its state by the sequences' ordinary pages and slots. */
static inline struct kv_shape budget_drafter_kv(const struct budget *budget) {
    return (struct kv_shape){budget->kv.type,
                             0,
                             {budget->kv.n_pages[KV_LASTING]},
                             budget->drafter_slot_bytes ? budget->kv.n_slots : 0,
                             1 + budget->n_drafts};
}

/* The KV cache's memory: all of it, and the least for so many sequences of this length. */
size_t budget_kv_bytes(const struct budget *budget);
size_t budget_kv_need(const struct budget *budget, size_t n_sequences, size_t n_tokens);

/* The ordinary pages that the prefix cache keeps of sequences that have ended. */
static inline size_t budget_kept_pages(const struct budget *budget) {
    return min_size(budget->kv.n_pages[KV_LASTING],
                    budget->kept_bytes / budget->page_bytes[KV_LASTING]);
}

/* The same for snapshots of recurrent state. */
size_t budget_kept_slots(const struct budget *budget);

/* The first position in a prompt at which a snapshot is worth taking on the off chance. */
size_t budget_first_doubling(const struct budget *budget);

/* Whether it holds so many sequences. */
bool budget_holds(const struct budget *budget, size_t n_sequences, size_t n_tokens);

/* The window pages that no sequence may claim, which are for the rows of a step. */
size_t budget_step_window_pages(const struct budget *budget);

/* Checks the options, and gives the sizes as they would be with memory to spare. They include the
 * drafter, which may be NULL. */
isotile_status budget_plan(const struct model *model, const struct drafter *drafter,
                           struct device *device, const isotile_engine_options *options,
                           struct budget *budget, isotile_error *err);

/* Adds what it takes to be one of several ranks. */
void budget_join(struct budget *budget, const struct model *model, struct device *device,
                 const struct collectives *job);

/* The memory needed with one full context. */
size_t budget_total_bytes(const struct budget *budget);

/* Lowers the sizes that the options left open until they fit, or says what does not. Of the
 * weights, `loaded_bytes` are already on the device. */
isotile_status budget_fit(struct budget *budget, const isotile_engine_options *options,
                          struct device *device, size_t loaded_bytes, isotile_error *err);
