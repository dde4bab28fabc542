/* constraint: the grammar that a request's `response_format`, `structured_outputs` and tools ask
 * for. */
#pragma once

#include "serve/params.h"

/* Gives NULL if the reply is free. The caller closes the grammar. */
bool constraint_compile(struct service *service, struct params *params, const struct body *body,
                        isotile_grammar **grammar, struct fault *fault);
