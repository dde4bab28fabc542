/* attention: a checked call of FusedInferAttentionScoreV2, in one layout, and how it runs. */
#pragma once

#include "opapi/heavy/compute.h"

/* Their axes are as in struct attention. */
enum attention_input {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_PSE,
    ATTENTION_MASK,
    ATTENTION_TABLE,
    ATTENTION_INPUTS
};

/* Wider than any tensor, and safe to add to a position. */
#define ATTENTION_NO_LIMIT (2 * PLAN_MAX_ELEMENTS)

struct attention_job {
    struct view inputs[ATTENTION_INPUTS], out, lse;
    float scale;
    int64_t n_keys;                              /* that a sequence has room for */
    struct int_array query_lengths, key_lengths; /* none, one for all, or one for each sequence */

    /* A query sees keys from `n_before` before its own to `n_after` after it. Its own has the same
     * number, counted from the starts of both or from their ends. */
    int64_t n_before, n_after;
    bool aligns_ends;
};

task_fn attention_run;
