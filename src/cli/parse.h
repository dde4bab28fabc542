/* parse: turns a command's arguments into options. An error means wrong usage, unless it is for
 * lack of memory. */
#pragma once

#include "cli/command.h"

/* `arguments` follow the command's name and end with NULL. Call options_free whatever
 * the result. */
isotile_status options_parse(const struct command *command, char **arguments,
                             struct options *options, isotile_error *err);
void options_free(struct options *options);
