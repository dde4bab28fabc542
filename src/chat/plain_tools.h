/* plain_tools: tools for a chat template that has no place for them. Their descriptions, the calls
 * and the results become text of ordinary messages, in the Hermes format. */
#pragma once

#include "base/json.h"

/* Rewrites the messages among a request's variables, unless the template knows of tools. */
isotile_status plain_tools_add(const char *source, json_t *variables, json_t *own_values,
                               isotile_error *err);
