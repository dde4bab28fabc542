/* request: checks a chat request and turns it into the variables that a template expects.
 * The request is only read. The variables share its nodes wherever nothing had to change. */
#pragma once

#include "base/json.h"

/* Adds messages, tools, documents, add_generation_prompt and the members of chat_template_kwargs to
 * the object `variables`. Appends to the array `own_values` the nodes among them that count as the
 * template's own text: the standard role names. An error names the faulty member by its path. */
isotile_status chat_request_variables(const json_t *request, json_t *variables, json_t *own_values,
                                      isotile_error *err);

/* A value's kind as those errors name it: "an array", or "missing" for NULL. */
const char *chat_request_describe(const json_t *value);
