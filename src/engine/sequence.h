/* sequence: a growing list of tokens and how to sample its next one. It is what the scheduler works
 * on; requests, scoring and benchmarks each wrap one and say what becomes of its results. */
#pragma once

#include "base/error.h"
#include "base/hash.h"
#include "ops/sample.h"

struct sequence;

/* Receives the sampler's result for the row at `position`, which was output number `output` of the
 * step. Returns whether the sequence goes on; then, unless it is being scored, the function has
 * appended the token. */
typedef bool sequence_fn(struct sequence *sequence, size_t position, struct sample_result result,
                         size_t output);

struct sequence {
    int32_t *tokens;
    size_t n_tokens, n_prompt, most_tokens;
    sequence_fn *deliver;
    size_t next_output; /* the first position whose result is still owed */
    size_t hold_at;     /* no position from here on is computed for now; not with the cache */
    bool skips_prefix_cache;

    struct sample_settings settings;
    struct sample_adjustment *adjustments; /* settings.n_adjustments of them */
    uint32_t *adjustment_of;               /* by token: its index plus one. NULL if unused. */
    bool has_penalties;

    /* The scheduler's. */
    struct sequence *next;
    bool is_queued;
    int32_t *pages;
    size_t n_pages;
    size_t n_computed, n_scheduled; /* positions in the KV cache, and in the running step */
    size_t n_cached;                /* prompt tokens that came from the prefix cache */
    size_t n_keyed_pages;
    struct digest last_key;
};

/* Checks the tokens and copies them. The sequence samples greedily, and owes the result of its last
 * token only. Free it whether or not this succeeds. */
isotile_status sequence_init(struct sequence *sequence, const int32_t *tokens, size_t n_tokens,
                             size_t most_tokens, size_t n_vocab, isotile_error *err);
void sequence_free(struct sequence *sequence);

/* Checks the settings and takes them over, apart from the seed. */
isotile_status sequence_set_sampling(struct sequence *sequence, const isotile_sampling *sampling,
                                     size_t n_vocab, isotile_error *err);

void sequence_append(struct sequence *sequence, int32_t token);
