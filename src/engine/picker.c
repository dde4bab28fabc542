#include "engine/picker.h"

#include <inttypes.h>
#include <stdlib.h>

/* Finite, so that a grammar that allows nothing else can still be followed. */
static const float suppressing_bias = -1e30f;

isotile_status picker_check_tokens(const int32_t *tokens, size_t n_tokens, size_t n_vocab,
                                   const char *where, isotile_error *err) {
    for (size_t i = 0; i < n_tokens; i++)
        if (tokens[i] < 0 || (size_t)tokens[i] >= n_vocab)
            return error_set(err, ISOTILE_ERR_INVALID,
                             "%s has the token id %" PRId32 ", but the model's ids end at %zu; use "
                             "the tokenizer that belongs to these weights",
                             where, tokens[i], n_vocab - 1);
    return ISOTILE_OK;
}

static isotile_status check_range(const char *name, double value, double lowest, double highest,
                                  isotile_error *err) {
    if (value >= (float)lowest && value <= highest)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_INVALID, "%s must be from %.7g to %.7g, not %.7g", name,
                     lowest, highest, value);
}

isotile_status picker_check(const isotile_sampling *sampling, size_t n_vocab, isotile_error *err) {
    TRY(check_range("temperature", sampling->temperature, 0, 1e6, err));
    TRY(check_range("top-k", sampling->top_k, -1, INT32_MAX, err));
    TRY(check_range("top-p", sampling->top_p, 0, 1, err));
    TRY(check_range("min-p", sampling->min_p, 0, 1, err));
    TRY(check_range("the repetition penalty", sampling->repetition_penalty, 0.01, 100, err));
    TRY(check_range("the presence penalty", sampling->presence_penalty, -100, 100, err));
    TRY(check_range("the frequency penalty", sampling->frequency_penalty, -100, 100, err));
    TRY(check_range("the number of top logprobs", sampling->top_logprobs, 0,
                    ISOTILE_MAX_TOP_LOGPROBS, err));
    for (size_t i = 0; i < sampling->n_bias; i++)
        TRY(check_range("a logit bias", sampling->bias_values[i], -1e6, 1e6, err));
    return picker_check_tokens(sampling->bias_tokens, sampling->n_bias, n_vocab, "the logit bias",
                               err);
}

static size_t slot_of(const struct picker *picker, int32_t token) {
    size_t slot = (uint32_t)token * 0x9e3779b1u % picker->n_slots;
    while (picker->slots[slot] && picker->adjustments[picker->slots[slot] - 1].token != token)
        slot = (slot + 1) % picker->n_slots;
    return slot;
}

static struct sample_adjustment *adjustment(struct picker *picker, int32_t token) {
    size_t slot = slot_of(picker, token);
    if (!picker->slots[slot]) {
        picker->adjustments[picker->settings.n_adjustments] = (struct sample_adjustment){token};
        picker->slots[slot] = ++picker->settings.n_adjustments;
    }
    return &picker->adjustments[picker->slots[slot] - 1];
}

isotile_status picker_init(struct picker *picker, const isotile_sampling *sampling,
                           const struct sampling_defaults *defaults, const struct token_list *ends,
                           const int32_t *prompt, size_t n_prompt, size_t most_distinct_tokens,
                           isotile_error *err) {
    bool counts_prompt = sampling->repetition_penalty != 1;
    *picker =
        (struct picker){.settings = {.forced_token = -1,
                                     .temperature = sampling->temperature,
                                     .top_k = sampling->top_k > 0 ? (uint32_t)sampling->top_k : 0,
                                     .top_p = sampling->top_p,
                                     .min_p = sampling->min_p,
                                     .repetition_penalty = sampling->repetition_penalty,
                                     .presence_penalty = sampling->presence_penalty,
                                     .frequency_penalty = sampling->frequency_penalty,
                                     .n_top = sampling->top_logprobs},
                        .has_penalties = counts_prompt || sampling->presence_penalty != 0 ||
                                         sampling->frequency_penalty != 0,
                        .ends = ends,
                        .n_forced = sampling->min_tokens};
    size_t most = sampling->n_bias + defaults->n_suppressed +
                  (picker->has_penalties ? most_distinct_tokens : 0);
    if (most == 0)
        return ISOTILE_OK;
    picker->n_slots = 2 * most;
    picker->slots = calloc(picker->n_slots, sizeof *picker->slots);
    picker->adjustments = calloc(most, sizeof *picker->adjustments);
    if (!picker->slots || !picker->adjustments)
        return error_no_memory(err);
    for (size_t i = 0; i < sampling->n_bias; i++)
        adjustment(picker, sampling->bias_tokens[i])->bias += sampling->bias_values[i];
    for (size_t i = 0; i < defaults->n_suppressed; i++)
        adjustment(picker, defaults->suppressed[i])->bias = suppressing_bias;
    for (size_t i = 0; counts_prompt && i < n_prompt; i++)
        adjustment(picker, prompt[i])->n_in_prompt++;
    return ISOTILE_OK;
}

void picker_free(struct picker *picker) {
    free(picker->adjustments);
    free(picker->slots);
}

void picker_count(struct picker *picker, int32_t token) {
    if (picker->has_penalties)
        adjustment(picker, token)->n_in_reply++;
    picker->n_forced -= picker->n_forced > 0;
}

static size_t n_barred_ends(const struct picker *picker) {
    return picker->n_forced && picker->ends ? picker->ends->n_ids : 0;
}

size_t picker_most_adjustments(const struct picker *picker) {
    return picker->settings.n_adjustments + picker->has_penalties + n_barred_ends(picker);
}

/* Counts a draft in a copy of the adjustments. */
static void count_draft(const struct picker *picker, int32_t token, struct sample_adjustment *copy,
                        uint32_t *n_copied) {
    size_t entry = picker->slots[slot_of(picker, token)];
    size_t i = entry ? entry - 1 : picker->settings.n_adjustments;
    while (i < *n_copied && copy[i].token != token)
        i++;
    if (i == *n_copied)
        copy[(*n_copied)++] = (struct sample_adjustment){token};
    copy[i].n_in_reply++;
}

struct sample_settings picker_write(const struct picker *picker, const int32_t *drafts,
                                    size_t n_drafts, struct sample_adjustment *adjustments,
                                    size_t *n_adjustments) {
    struct sample_settings settings = picker->settings;
    struct sample_adjustment *own = adjustments + *n_adjustments;
    if (settings.n_adjustments > 0)
        memcpy(own, picker->adjustments, settings.n_adjustments * sizeof *own);
    for (size_t i = 0; picker->has_penalties && i < n_drafts; i++)
        count_draft(picker, drafts[i], own, &settings.n_adjustments);
    for (size_t i = 0; picker->n_forced > n_drafts && i < n_barred_ends(picker); i++)
        own[settings.n_adjustments++] = (struct sample_adjustment){picker->ends->ids[i], -INFINITY};
    settings.first_adjustment = (uint32_t)*n_adjustments;
    *n_adjustments += settings.n_adjustments;
    return settings;
}
