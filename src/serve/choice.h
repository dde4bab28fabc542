/* choice: one element of a reply's `choices`. It gathers outputs until it is written, be that after
 * each token of a stream or once at the end, so the chunks always add up to the whole. */
#pragma once

#include "serve/logprobs.h"
#include "serve/message.h"
#include "serve/offsets.h"
#include "serve/prompts.h"

struct choice {
    const struct params *params;
    const isotile_tokenizer *tokenizer;
    const struct token_prompt *prompt;
    size_t index;

    struct buf text, token_ids, prompt_logprobs;
    struct logprobs logprobs;
    struct message message;
    struct offsets offsets;
    size_t n_echoed_bytes, n_echoed_characters; /* of the prompt, up to its last token so far */
    bool has_been_written;
    size_t n_chunks;
    struct buf unmarked; /* for a router: the ids since the last chunk */
    bool is_resumed, is_aborted;
    bool only_counts; /* a transcript has its text */

    size_t n_tokens; /* generated */
    isotile_finish finish;
    double first_seconds, last_seconds;
};

void choice_init(struct choice *choice, const struct params *params,
                 const isotile_tokenizer *tokenizer, const struct token_prompt *prompt,
                 size_t index, bool only_counts);

/* Accepts a zeroed struct. */
void choice_free(struct choice *choice);

void choice_add(struct choice *choice, const isotile_output *output);

/* Whether a chunk would have anything to tell. */
bool choice_has_news(const struct choice *choice);

/* Appends what has been gathered, as a whole message or as a chunk's delta, and forgets it. */
void choice_move(struct choice *choice, struct buf *out);

/* Counts it, once it has ended or been cancelled. */
void choice_observe(const struct choice *choice, struct metrics *metrics, double queue_seconds);
