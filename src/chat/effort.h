/* effort: OpenAI's `reasoning_effort`, as the variables by which templates steer thinking. */
#pragma once

#include "base/json.h"

/* Gives this effort, unless it is NULL, to a request that has none. May replace the request. */
isotile_status effort_set_default(json_t **request, const char *effort, isotile_error *err);

/* Adds the variables that the template knows and that are not set yet. `effort` may be NULL. */
isotile_status effort_add_variables(const char *source, const json_t *effort, json_t *variables,
                                    isotile_error *err);
