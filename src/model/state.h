/* state: what each layer keeps of a sequence's earlier tokens.
 *
 * It lies in pages of positions, and a position is written once. So sharing a prefix, taking
 * back a draft and keeping a snapshot are the same for every kind. What a layer needs only of its
 * latest positions is "recent", and its pages may be given up as the sequence moves on.
 *
 * The exception is a recurrent layer, whose state sums up all positions and lies in a slot. */
#pragma once

#include "model/config.h"

/* The caches of ops/latent.h that a layer may have. */
enum record_role {
    RECORDS_LATENT,
    RECORDS_POOLED,
    RECORDS_INDEX,
    RECORDS_POOLED_TOKENS, /* what the two before are pooled from */
    RECORDS_INDEX_TOKENS,
    N_RECORD_ROLES
};

struct record_spec {
    size_t size; /* 0 if the layer has no such cache */
    size_t rate;
    bool is_exact;  /* F32, whatever the KV cache's type */
    bool is_recent; /* if the layer has a window */
};

struct layer_cache {
    struct tensor keys, values; /* as ops/attention.h describes them */
    struct tensor records[N_RECORD_ROLES];
    struct tensor states, logs; /* as ops/delta.h describes them */
    bool is_windowed;           /* its recent state lies in window pages */
};

struct record_spec state_records(const struct model_config *config, size_t layer,
                                 enum record_role role);

/* A layer's window counts only if it is shorter than the context. */
bool state_is_windowed(const struct model_config *config, size_t layer, size_t context);

size_t state_recurrent_layers(const struct model_config *config);

/* Both are zero if no layer is windowed. */
struct window_reach {
    size_t n_kept;   /* positions before a row whose recent state it needs */
    size_t n_replay; /* the rows before it that give that state again, from the rest */
    size_t n_pooled; /* of the kept, those that pooling reads, which cannot be cut short */
};

struct window_reach state_reach(const struct model_config *config, size_t context);
