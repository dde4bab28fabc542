/* tokens: /tokenize and /detokenize, in vLLM's shapes. */
#pragma once

#include "serve/params.h"

/* Appends the reply to either. */
bool tokens_answer(const struct service *service, enum endpoint endpoint, const struct body *body,
                   struct buf *out, struct fault *fault);
