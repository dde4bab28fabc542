/* tokens: /tokenize, /detokenize and /tokenizer_info, in vLLM's shapes. */
#pragma once

#include "serve/dialect/dialect.h"
#include "serve/params.h"

/* Appends the reply to either, and to `ignored` the names of the body's unknown members. */
bool tokens_answer(const struct service *service, enum endpoint endpoint, const struct body *body,
                   struct buf *out, struct buf *ignored, struct fault *fault);

/* The same for the length of the prompt that a request in a dialect would have. */
bool tokens_count(const struct service *service, const struct dialect *dialect,
                  const struct body *body, struct buf *out, struct buf *ignored,
                  struct fault *fault);

/* Appends the special tokens and the chat template. */
bool tokens_describe(const struct service *service, struct buf *out, struct fault *fault);
