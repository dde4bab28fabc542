/* request: the choices of one prompt, from its tokens to their text. The public header describes
 * these functions. The engine's thread does the work, and any one thread at a time reads it. */
#pragma once

#include "engine/engine.h"
#include "engine/pooler.h"

struct request;

/* A zeroed struct is an ordinary request. */
struct request_extras {
    struct grammar_start start; /* stands for the sampling's grammar */
    struct pooler *pooler;      /* see request_open_embedding */

    /* For measurements. */
    bool may_fill_context; /* a last token needs no place in the cache, so it may lie past it */
    bool shares_nothing;
    bool is_held; /* it computes nothing before request_hold_at */
};

isotile_sampling request_default_sampling(const struct model_config *config);
uint64_t request_random_seed(void);

isotile_status request_open(struct engine *engine, const int32_t *prompt, size_t n_prompt,
                            const isotile_sampling *sampling, struct request_extras extras,
                            struct request **request, isotile_error *err);

/* A request whose one output is the prompt's embedding. */
isotile_status request_open_embedding(struct engine *engine, const int32_t *prompt, size_t n_prompt,
                                      const isotile_embedding_options *options,
                                      struct request **request, isotile_error *err);
void request_close(struct request *request);

isotile_request_state request_wait(struct request *request, double seconds);
isotile_status request_next(struct request *request, isotile_output *output, isotile_error *err);

/* Lets the request compute the positions below this one, from when the driver next looks. */
void request_hold_at(struct request *request, size_t position);

uint64_t request_seed(const struct request *request);
uint64_t request_version(const struct request *request);
size_t request_cached_tokens(const struct request *request);
isotile_stored request_stored(const struct request *request);
double request_queue_seconds(const struct request *request);
isotile_speculation request_speculation(const struct request *request);
