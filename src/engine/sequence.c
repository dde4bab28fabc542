#include "engine/sequence.h"

#include "ops/attention.h"

#include <inttypes.h>
#include <stdlib.h>

static isotile_status check_token(int32_t token, size_t n_vocab, const char *where,
                                  isotile_error *err) {
    if (token >= 0 && (size_t)token < n_vocab)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_INVALID,
                     "%s has the token id %" PRId32 ", but the model's ids end at %zu; use the "
                     "tokenizer that belongs to these weights",
                     where, token, n_vocab - 1);
}

isotile_status sequence_init(struct sequence *sequence, const int32_t *tokens, size_t n_tokens,
                             size_t most_tokens, size_t n_vocab, isotile_error *err) {
    *sequence = (struct sequence){.n_tokens = n_tokens,
                                  .n_prompt = n_tokens,
                                  .most_tokens = most_tokens,
                                  .next_output = n_tokens - 1,
                                  .hold_at = SIZE_MAX,
                                  .settings = {.top_p = 1, .repetition_penalty = 1}};
    if (n_tokens == 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the prompt is empty; the model needs at least one token to go on from");
    for (size_t i = 0; i < n_tokens; i++)
        TRY(check_token(tokens[i], n_vocab, "the prompt", err));
    sequence->tokens = malloc(most_tokens * sizeof *tokens);
    sequence->pages = malloc(div_up(most_tokens, KV_PAGE_TOKENS) * sizeof *sequence->pages);
    if (!sequence->tokens || !sequence->pages)
        return error_no_memory(err);
    memcpy(sequence->tokens, tokens, n_tokens * sizeof *tokens);
    return ISOTILE_OK;
}

void sequence_free(struct sequence *sequence) {
    free(sequence->tokens);
    free(sequence->pages);
    free(sequence->adjustments);
    free(sequence->adjustment_of);
}

static struct sample_adjustment *adjustment(struct sequence *sequence, int32_t token) {
    uint32_t *index = &sequence->adjustment_of[token];
    if (*index == 0) {
        *index = ++sequence->settings.n_adjustments;
        sequence->adjustments[*index - 1] = (struct sample_adjustment){token};
    }
    return &sequence->adjustments[*index - 1];
}

static isotile_status check_range(const char *name, double value, double lowest, double highest,
                                  isotile_error *err) {
    if (value >= (float)lowest && value <= highest)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_INVALID, "%s must be from %g to %g, not %g", name, lowest,
                     highest, value);
}

static isotile_status check_sampling(const isotile_sampling *sampling, size_t n_vocab,
                                     isotile_error *err) {
    TRY(check_range("temperature", sampling->temperature, 0, 1e6, err));
    TRY(check_range("top-k", sampling->top_k, -1, INT32_MAX, err));
    TRY(check_range("top-p", sampling->top_p, 0, 1, err));
    TRY(check_range("min-p", sampling->min_p, 0, 1, err));
    TRY(check_range("the repetition penalty", sampling->repetition_penalty, 0.01, 100, err));
    TRY(check_range("the presence penalty", sampling->presence_penalty, -100, 100, err));
    TRY(check_range("the frequency penalty", sampling->frequency_penalty, -100, 100, err));
    for (size_t i = 0; i < sampling->n_bias; i++) {
        TRY(check_token(sampling->bias_tokens[i], n_vocab, "the logit bias", err));
        TRY(check_range("a logit bias", sampling->bias_values[i], -1e6, 1e6, err));
    }
    return ISOTILE_OK;
}

isotile_status sequence_set_sampling(struct sequence *sequence, const isotile_sampling *sampling,
                                     size_t n_vocab, isotile_error *err) {
    TRY(check_sampling(sampling, n_vocab, err));
    sequence->settings =
        (struct sample_settings){.temperature = sampling->temperature,
                                 .top_k = sampling->top_k > 0 ? (uint32_t)sampling->top_k : 0,
                                 .top_p = sampling->top_p,
                                 .min_p = sampling->min_p,
                                 .repetition_penalty = sampling->repetition_penalty,
                                 .presence_penalty = sampling->presence_penalty,
                                 .frequency_penalty = sampling->frequency_penalty};
    bool counts_prompt = sampling->repetition_penalty != 1;
    sequence->has_penalties =
        counts_prompt || sampling->presence_penalty != 0 || sampling->frequency_penalty != 0;
    if (!sequence->has_penalties && sampling->n_bias == 0)
        return ISOTILE_OK;

    sequence->adjustment_of = calloc(n_vocab, sizeof *sequence->adjustment_of);
    sequence->adjustments = malloc(min_size(n_vocab, sampling->n_bias + sequence->most_tokens) *
                                   sizeof *sequence->adjustments);
    if (!sequence->adjustment_of || !sequence->adjustments)
        return error_no_memory(err);
    for (size_t i = 0; i < sampling->n_bias; i++)
        adjustment(sequence, sampling->bias_tokens[i])->bias += sampling->bias_values[i];
    for (size_t i = 0; counts_prompt && i < sequence->n_prompt; i++)
        adjustment(sequence, sequence->tokens[i])->n_in_prompt++;
    return ISOTILE_OK;
}

void sequence_append(struct sequence *sequence, int32_t token) {
    sequence->tokens[sequence->n_tokens++] = token;
    if (sequence->has_penalties)
        adjustment(sequence, token)->n_in_reply++;
}
