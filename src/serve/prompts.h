/* prompts: the token lists that a request's `prompt` or `messages` stand for. */
#pragma once

#include "serve/params.h"

enum {
    MAX_SEQUENCES = 4096 /* prompts times choices, in one request */
};

/* It lives in the params' arena. */
struct token_prompt {
    const int32_t *tokens;
    size_t n_tokens;
    const char *text; /* may be NULL unless it is echoed */
    size_t n_bytes;
};

/* Gives at least one prompt. One that is to be continued has been checked against the context. */
bool prompts_read(const struct service *service, struct params *params,
                  struct token_prompt **prompts, size_t *n_prompts, struct fault *fault);
