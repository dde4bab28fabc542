/* template: what loading a model's chat template leaves for rendering. */
#pragma once

#include "chat/chat.h"

struct chat_template {
    json_t *sources;       /* template name to Jinja text; a lone template is named "default" */
    json_t *tokens;        /* variable name, such as "bos_token", to the token's text */
    isotile_error problem; /* why the templates could not be read, unless its status is OK */
};
