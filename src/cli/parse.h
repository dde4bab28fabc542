/* parse: turns a command's arguments into options. Every error means wrong usage. */
#pragma once

#include "cli/command.h"

/* `arguments` follow the command's name and end with NULL. Call options_free whatever
 * the result. */
isotile_status options_parse(const struct command *command, char **arguments,
                             struct options *options, isotile_error *err);
void options_free(struct options *options);
