/* responses: the parts of the dialect of OpenAI's /v1/responses.
 *
 * The model sees each tool as a function. For that function's name, the translation's `tools` has
 * the `type` of a call's item, and the `name` and `namespace` that the client knows. */
#pragma once

#include "serve/dialect/translation.h"

#define CUSTOM_INPUT "input" /* the one parameter that stands for a custom tool's free text */
#define TOOL_SEARCH "tool_search"

bool responses_translate(struct translation *translation);

node_fn responses_read_instructions, responses_read_input;
node_fn responses_read_tools, responses_read_tool_choice;

/* Reads tools that an item of the input brings. One that is there already is no error. */
node_fn responses_read_more_tools;

/* The function's name for a tool, which the caller releases. `space` may be NULL. */
json_t *responses_function_name(const json_t *space, const json_t *name);

/* Appends a custom tool's input, as far as the arguments of its function have whole characters of
 * it. `start` is 0, or what the last call returned, to get only what is new. */
size_t responses_write_input(struct buf *out, const char *key, const struct buf *arguments,
                             size_t start);
