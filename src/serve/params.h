/* params: the members of a request's body, each checked for type and range against one table.
 * Null means absent. A member that would change the output and is not supported is refused. */
#pragma once

#include "base/arena.h"
#include "serve/body.h"
#include "serve/service.h"

enum endpoint {
    ENDPOINT_CHAT = 1 << 0,
    ENDPOINT_TEXT = 1 << 1,
    ENDPOINT_TOKENIZE = 1 << 2,
    ENDPOINT_DETOKENIZE = 1 << 3,
    ENDPOINT_EMBED = 1 << 4
};

/* Its pointers lead into the body and into its own arena. */
struct params {
    enum endpoint endpoint;
    struct arena arena;
    isotile_sampling sampling;
    json_t *json;
    const json_t *prompt, *messages, *tokens;
    const char *pooling;
    const isotile_tokens *planned; /* the prompts' tokens, if a router has had them made already */
    size_t n_planned;
    bool is_seed_negative;
    bool stream, include_usage, continuous_usage;
    bool logprobs, echo, return_token_ids, return_token_strs;
    bool add_special_tokens, skip_special_tokens;
    bool prompt_logprobs;
    uint32_t n_top_logprobs, n_prompt_logprobs; /* the sampling has enough for both */
    uint64_t max_completion_tokens, best_of, n_dimensions;
    struct buf unknown; /* the names of members that mean nothing to us, joined by commas */
};

/* Free the params whether or not this succeeds. */
bool params_read(const struct service *service, enum endpoint endpoint, const struct body *body,
                 struct params *params, struct fault *fault);
void params_free(struct params *params);

bool params_has_member(enum endpoint endpoint, const char *name);

/* Appends the member "seed", with the sign that the request gave it. */
void params_write_seed(const struct params *params, struct buf *out);

/* Reads an array of token ids into the arena. */
bool params_read_tokens(struct params *params, const char *name, const json_t *array,
                        size_t n_vocab, const int32_t **tokens, struct fault *fault);
