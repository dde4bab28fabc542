/* messages: the parts of Anthropic's dialect. */
#pragma once

#include "serve/dialect/translation.h"

bool messages_translate(struct translation *translation);

/* These read `system` and `messages`. The second notes in the translation's `tools`, as true or
 * false, those that the conversation has loaded or withdrawn. */
node_fn messages_read_system, messages_read_turns;
