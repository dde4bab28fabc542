/* sample: the operator that picks each row's next token, and the steps that its kernels share.
 *
 * The token is the argmax of (logit - max) / T plus Gumbel noise, which samples the softmax
 * exactly. The noise is a hash of (seed, position, token), so there is no generator state to carry
 * around. The order is bias, penalties, mask, temperature, top-k, top-p, min-p. Ties go to the
 * lower id. */
#pragma once

#include "ops/arrays/arrays.h"

enum {
    SAMPLE_LOGITS,
    SAMPLE_SETTINGS,    /* U8: a struct sample_settings for each row */
    SAMPLE_ADJUSTMENTS, /* U8: a struct sample_adjustment a row, in the runs that settings name */
    SAMPLE_MASKS,       /* I32: a word a row. Bit t % 32 of a mask's word t / 32 allows token t. */
    /* I32 [n][1], ascending and padded to whole vectors; may be absent. For a drafter with a
     * vocabulary of its own: the id of each logit's token, which its noise and the pick go by. */
    SAMPLE_TOKEN_IDS
};
/* The output is U8, with a struct sample_result for each row. */

struct sample_settings {
    uint64_t seed;
    uint32_t position;    /* of the new token, in the whole sequence */
    int32_t forced_token; /* if not negative, this is the pick: only its logprob is wanted */
    float temperature, top_p, min_p;
    uint32_t top_k;
    float repetition_penalty, presence_penalty, frequency_penalty;
    uint32_t first_adjustment, n_adjustments;
    uint32_t n_top; /* how many of the likeliest tokens to report */
    uint32_t has_mask, first_mask_word;
};

/* A row's adjustments apply one after another. */
struct sample_adjustment {
    int32_t token;
    float bias;
    uint32_t n_in_prompt, n_in_reply;
};

struct sample_result {
    int32_t token; /* SAMPLE_FAILED if the row has a NaN or no finite maximum */
    float logprob; /* from the raw logits */
    uint32_t rank; /* among the raw logits, from 1; only if the settings have an n_top */
    uint32_t n_top;
    isotile_logprob top[ISOTILE_MAX_TOP_LOGPROBS];
};

enum {
    SAMPLE_FAILED = -1
};

/* The token that OP_FEED replaces with the pick of row `output` of the earlier results. */
static inline int32_t sample_feed_token(size_t output) {
    return ~(int32_t)output;
}

/* The noise lies between -2.82 and 22.88, so a token this far below the best can never win. Such
 * tokens are dropped before top-k. */
#define SAMPLE_FLOOR (-26.0f)

/* What the steps of one row work with. The arrays have an entry for each token. */
struct sample_tools {
    order_fn *order; /* these two are the definitions or their kernels */
    scan_floats_fn *scan;
    void *order_scratch;
    float *scores, *masses;
    int32_t *ranked; /* tokens, best first */
};
size_t sample_scratch_bytes(const struct op *op);
struct sample_tools sample_tools(order_fn *order, scan_floats_fn *scan, void *scratch,
                                 size_t n_vocab);

HOST_DEVICE static inline float sample_adjusted(const struct sample_settings *settings,
                                                const struct sample_adjustment *entry,
                                                float logit) {
    logit += entry->bias;
    if (entry->n_in_prompt || entry->n_in_reply)
        logit = logit > 0.0f ? logit / settings->repetition_penalty
                             : logit * settings->repetition_penalty;
    if (entry->n_in_reply)
        logit -=
            (float)entry->n_in_reply * settings->frequency_penalty + settings->presence_penalty;
    return logit;
}

/* Adding zero makes the result independent of the sign of a zero maximum. */
HOST_DEVICE static inline float sample_logprob(double logit, float highest, double log_total) {
    return (float)(logit - highest - log_total) + 0.0f;
}

/* Applies a row's bias and penalties to a copy of its logits. */
void sample_adjust(const struct op *op, const struct sample_settings *settings, float *logits);

/* Writes a row's result. `total` is the row sum of exp(logit - highest) over the raw logits. */
void sample_report(const struct op *op, size_t row, int32_t token, float highest, float total,
                   const struct sample_tools *tools);

HOST_DEVICE static inline bool sample_has_top_k(const struct sample_settings *settings,
                                                size_t n_vocab) {
    return settings->top_k > 0 && settings->top_k < n_vocab;
}

/* Ranks the best `n_best` of the scores, which have no negative zero. Then it applies the floor and
 * top-p to those, and returns how many stay. Top-p keeps the token that crosses its share of the
 * total: that of the top-k, or without top-k `row_total`, the row sum of exp(score). */
size_t sample_cut(const struct sample_settings *settings, size_t n_vocab, float row_total,
                  const struct sample_tools *tools, size_t n_best);

/* The finalisers of SplitMix64 and MurmurHash3. */
#define SAMPLE_MIX_1 0x85ebca6bu
#define SAMPLE_MIX_2 0xc2b2ae35u

HOST_DEVICE static inline uint64_t sample_mix64(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

HOST_DEVICE static inline uint32_t sample_mix32(uint32_t x) {
    x = (x ^ x >> 16) * SAMPLE_MIX_1;
    x = (x ^ x >> 13) * SAMPLE_MIX_2;
    return x ^ x >> 16;
}

/* The first choice of a request keeps its seed. */
static inline uint64_t sample_choice_seed(uint64_t seed, size_t choice) {
    return choice == 0 ? seed : sample_mix64(sample_mix64(seed) ^ sample_mix64(choice));
}

/* What the noise takes from seed and position. */
struct sample_key {
    uint32_t words[2];
};

HOST_DEVICE static inline struct sample_key sample_key(const struct sample_settings *settings) {
    uint64_t step = 0x9e3779b97f4a7c15u;
    uint64_t key = sample_mix64(sample_mix64(settings->seed + step) +
                                step * (settings->position + (uint64_t)1));
    return (struct sample_key){{(uint32_t)key, (uint32_t)(key >> 32)}};
}

HOST_DEVICE static inline uint32_t sample_hash(struct sample_key key, size_t token) {
    return sample_mix32(sample_mix32((uint32_t)token ^ key.words[0]) + key.words[1]);
}

/* -log(-log(1 - v)). Small hashes give the large noise that rare tokens need, at full
 * resolution. */
HOST_DEVICE static inline float sample_noise(struct sample_key key, size_t token) {
    double v = (sample_hash(key, token) + 0.5) * 0x1p-32, limit = 1 - 0x1p-24;
    return (float)-fmath_log(-fmath_log(1 - (v < limit ? v : limit)));
}

HOST_DEVICE static inline size_t sample_token_id(const int32_t *ids, size_t index) {
    return ids ? (size_t)ids[index] : index;
}
