/* dspark: a DSpark drafter's checkpoint, in DeepSpec's layout or in that of speculators, checked
 * against its target. docs/speculation.md describes the network.
 *
 * Its layers are a model of their own, which is loaded like any other. It borrows the target. */
#pragma once

#include "model/decoder.h"

enum {
    DSPARK_MAX_BLOCK = 32,
    DSPARK_MAX_TAPS = 64,
    DSPARK_ID_PADDING = 16, /* the sampler reads whole vectors of them */
    DSPARK_FORMAT = 1       /* of what isotile adds to config.json */
};

/* A draft's confidence is sigmoid(z / temperature + bias). */
struct dspark_calibration {
    double temperatures[DSPARK_MAX_BLOCK], biases[DSPARK_MAX_BLOCK];
};

struct dspark {
    struct model *backbone;
    size_t block_rows;
    size_t first_draft_row;               /* 1 if the anchor's row predicts nothing */
    size_t taps[DSPARK_MAX_TAPS], n_taps; /* the target's layers whose inputs it reads */
    int32_t mask_token;
    size_t markov_rank, n_draft_vocab;
    int32_t *token_ids; /* the target's for each of its own, padded; NULL if they are the same */
    bool is_sliding_two_way, has_confidence, has_markov_confidence;
    struct dspark_calibration greedy, sampled;
    /* The first two may be the target's. Those of a head that it lacks are NULL. */
    struct weight_pair embedding, head, fusion, context_norm, markov_in, markov_out, confidence;
};

/* Whether a folder's config.json, which need not exist, is that of a DSpark drafter. */
isotile_status dspark_is_in(const char *folder, bool *is_dspark, isotile_error *err);

/* Its matrices get the given type. */
isotile_status dspark_open(const char *folder, const struct model *target, enum dtype type,
                           struct dspark **dspark, isotile_error *err);
void dspark_close(struct dspark *dspark);

/* dspark_config.c: reads all that is not a weight or a token id. */
isotile_status dspark_read_config(const char *folder, const struct model *target,
                                  struct dspark *dspark, isotile_error *err);

/* ---- Its graphs ---- */

/* A decoder_tap's context. Within the target's step, it stores the drafter's keys and values for
 * each row. */
struct dspark_context {
    const struct dspark *dspark;
    const struct layer_cache *caches;
    value_id taps[DSPARK_MAX_TAPS];
};

void dspark_see(void *context, const struct builder *target, value_id x);

/* How many rows of a block its first drafts depend on: all, unless every layer is causal. */
size_t dspark_rows_for(const struct dspark *dspark, size_t n_drafts);

/* From blocks of rows, each an anchor and then masks, to the normalised hidden states of some. It
 * overwrites the cache at the blocks' positions. */
value_id dspark_build_backbone(const struct dspark *dspark, size_t block_rows, value_id tokens,
                               struct row_places places, value_id kept_rows, struct graph *graph);

/* Without what the Markov head adds. */
value_id dspark_build_logits(const struct dspark *dspark, value_id hidden, struct graph *graph);

struct dspark_draft {
    value_id logits;
    value_id confidence; /* its logit; NO_VALUE without such a head */
};

/* For one position of each block, given the token before it. */
struct dspark_draft dspark_build_heads(const struct dspark *dspark, value_id hidden,
                                       value_id logits, value_id previous, struct graph *graph);
