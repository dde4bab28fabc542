/* logprobs: the tokens of a choice in the two shapes that OpenAI's API has for them. */
#pragma once

#include "base/buf.h"
#include "isotile.h"

/* The elements of JSON arrays, not yet written out. A zeroed struct is empty. */
struct logprobs {
    struct buf entries;                       /* of a chat */
    struct buf tokens, values, tops, offsets; /* of a text */
};

void logprobs_add_chat(struct logprobs *logprobs, const isotile_tokenizer *tokenizer,
                       const isotile_output *output);

/* `offset` counts characters. A prompt's first token has a logprob of NaN, which is written as
 * null. */
void logprobs_add_text(struct logprobs *logprobs, const isotile_tokenizer *tokenizer,
                       const isotile_output *output, size_t offset);

/* Appends the member "logprobs", and empties the arrays. */
void logprobs_move(struct logprobs *logprobs, bool is_chat, struct buf *out);

void logprobs_free(struct logprobs *logprobs);

/* A token as a string. One that is no whole characters is "bytes:" and its bytes as \xNN. */
void logprobs_write_token(struct buf *out, const char *key, const isotile_tokenizer *tokenizer,
                          int32_t token);

/* Appends an element of vLLM's `prompt_logprobs`: the token and the likeliest ones, by
 * their ids. */
void logprobs_write_ranked(struct buf *out, const isotile_tokenizer *tokenizer,
                           const isotile_output *output, size_t n_top);
