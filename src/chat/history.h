/* history: earlier turns as clients send them back, in the shape in which a template reads them. */
#pragma once

#include "chat/chat.h"

/* Changes the variables of chat_request_variables, but nothing that they share with the request. */
isotile_status history_fit(const char *source, json_t *variables, isotile_error *err);

/* Opens the model's turn where a template has closed one and forgotten the next. */
void history_reopen_turn(const char *source, const json_t *variables, struct chat_prompt *prompt);
