/* answer: generates one reply, streams its text, and keeps what `run` and `chat` report of it. */
#pragma once

#include "cli/cli_model.h"
#include "cli/draft_figures.h"
#include "cli/npy.h"
#include "cli/parts.h"

/* A zeroed struct is empty. */
struct answer {
    struct buf text;
    struct parts parts;
    int32_t *tokens; /* a final end token too */
    float *logprobs;
    size_t n_tokens, tokens_capacity, logprobs_capacity;
    isotile_finish finish; /* NONE if it was interrupted */
    bool fills_context;
    uint64_t seed;
    size_t n_prompt, n_cached;
    struct draft_figures drafts;
    double prefill_seconds, decode_seconds; /* in the engine, so a slow reader does not count */
};

/* Prints the text as it comes, unless the options ask for JSON, and ends the line. The grammar
 * may be NULL. */
isotile_status answer_generate(const struct options *options, const struct cli_model *model,
                               const struct prompt *prompt, const isotile_grammar *grammar,
                               struct npy *logits, struct answer *answer, isotile_error *err);

/* Ends the answer under way, which then counts as a success. Safe in a signal handler. */
void answer_interrupt(void);

/* Tokens per second, or 0 if there was nothing to time. */
double answer_prefill_speed(const struct answer *answer);
double answer_decode_speed(const struct answer *answer);

void answer_print_statistics(const struct answer *answer);
void answer_free(struct answer *answer);
