/* cli_ranks: a command under mpirun. Rank 0 does what the command does alone. The others open the
 * same engine and follow it, and read and print nothing but their errors. */
#pragma once

#include "cli/command.h"

bool cli_ranks_is_follower(void);

/* Runs the command, on as many ranks as there are. A follower fails with ISOTILE_ERR_CANCELLED if
 * it leaves the message to another rank. */
isotile_status cli_ranks_run(const struct command *command, struct options *options,
                             isotile_error *err);
