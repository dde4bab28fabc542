/* request: generates a reply to one prompt. A request advances with every step of its engine,
 * whoever asked for the step, and keeps its tokens until they are read. */
#pragma once

#include "engine/engine.h"

struct request;

/* The model's own settings, apart from `size`. */
isotile_sampling request_default_sampling(const struct model_config *config);

isotile_status request_open(struct engine *engine, const int32_t *prompt, size_t n_prompt,
                            const isotile_sampling *sampling, struct request **request,
                            isotile_error *err);
void request_close(struct request *request);

/* Fills in all of `output` but its size. */
isotile_status request_next(struct request *request, isotile_output *output, isotile_error *err);

const struct sequence *request_sequence(const struct request *request);
