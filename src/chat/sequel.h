/* sequel: a prompt that ends inside its last message, so that the model goes on with that. */
#pragma once

#include "chat/chat.h"

/* Marks the end of that message's text, in the variables of chat_request_variables. */
isotile_status sequel_mark(const json_t *request, json_t *variables, isotile_error *err);

/* Cuts the prompt at the mark. */
isotile_status sequel_cut(struct chat_prompt *prompt, isotile_error *err);
