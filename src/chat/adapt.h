/* adapt: renders a chat with a template that expects another form of messages than clients send.
 * A template that takes the messages as they are gives exactly Jinja2's text. */
#pragma once

#include "chat/chat.h"
#include "jinja/jinja.h"

/* Replaces `prompt`. The job's variables are those of chat_request_variables, and this may change
 * their messages. `own_values` is the job's array of that name, which may grow. */
isotile_status adapt_render(const struct jinja_job *job, json_t *own_values,
                            struct chat_prompt *prompt, isotile_error *err);
