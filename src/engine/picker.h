/* picker: the host's side of sampling one sequence: its settings, and the counts of tokens that its
 * penalties need. One thread at a time. */
#pragma once

#include "base/error.h"
#include "model/config.h"
#include "ops/sample.h"
#include "text/token_list.h"

struct picker {
    struct sample_settings settings;
    struct sample_adjustment *adjustments; /* settings.n_adjustments of them */
    uint32_t *slots;                       /* a hash table of their indices, plus one */
    size_t n_slots;
    bool has_penalties;
    const struct token_list *ends; /* cannot be picked for the next `n_forced` tokens */
    size_t n_forced;
};

/* `where` names the list in the message. */
isotile_status picker_check_tokens(const int32_t *tokens, size_t n_tokens, size_t n_vocab,
                                   const char *where, isotile_error *err);
isotile_status picker_check(const isotile_sampling *sampling, size_t n_vocab, isotile_error *err);

/* Takes checked settings, apart from the seed, and borrows `ends`, which is NULL if a mask sees to
 * them. Free the picker whether or not this succeeds. */
isotile_status picker_init(struct picker *picker, const isotile_sampling *sampling,
                           const struct sampling_defaults *defaults, const struct token_list *ends,
                           const int32_t *prompt, size_t n_prompt, size_t most_distinct_tokens,
                           isotile_error *err);
void picker_free(struct picker *picker);

/* Notes a token of the reply. */
void picker_count(struct picker *picker, int32_t token);

/* The most adjustments that picker_write can write, even after one more token. */
size_t picker_most_adjustments(const struct picker *picker);

/* Gives the settings for the token that would follow these drafts, and appends their adjustments to
 * a step's. Each draft may add one. */
struct sample_settings picker_write(const struct picker *picker, const int32_t *drafts,
                                    size_t n_drafts, struct sample_adjustment *adjustments,
                                    size_t *n_adjustments);
