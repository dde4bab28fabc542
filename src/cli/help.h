/* help: the texts of `isotile --help` and `isotile COMMAND --help`. */
#pragma once

#include "base/buf.h"
#include "cli/command.h"

void help_overview(struct buf *out, const struct command *const *commands, size_t n_commands);
void help_command(struct buf *out, const struct command *command);
