#include "cli/cli_ranks.h"

#include "cli/cli_model.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

bool cli_ranks_is_follower(void) {
    uint64_t rank, n_ranks;
    isotile_ranks_place(&rank, &n_ranks);
    return rank > 0;
}

/* Rank 0 decides what a signal means, so that a server can still answer what it has begun. */
static isotile_status follow(const struct command *command, const struct options *options,
                             isotile_error *err) {
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    return (command->follow ? command->follow : cli_model_follow)(options, err);
}

/* Rank 0 tells of every failure, and rank 1 in case it is rank 0 that has died. Once any rank has
 * failed, mpirun kills the others, so a follower gives rank 0 time to tell its clients. */
static isotile_status leave_failed(isotile_ranks *ranks, uint64_t rank, isotile_error *err) {
    isotile_ranks_leave(ranks, err);
    if (rank == 0)
        return err->status;
    sleep(1);
    if (rank > 1)
        return ISOTILE_ERR_CANCELLED;
    error_prefix(err, "on rank %" PRIu64, rank);
    return err->status;
}

isotile_status cli_ranks_run(const struct command *command, struct options *options,
                             isotile_error *err) {
    uint64_t rank, n_ranks;
    isotile_ranks_place(&rank, &n_ranks);
    if (n_ranks == 1 || !(command->groups & FLAGS_RANKS))
        return rank == 0 ? command->run(options, err) : ISOTILE_OK;
    isotile_ranks_options settings = {sizeof settings, (double)options->rank_timeout_seconds};
    TRY(isotile_ranks_join(&settings, &options->engine.ranks, err));
    isotile_status status = rank == 0 ? command->run(options, err) : follow(command, options, err);
    err->status = status;
    if (status != ISOTILE_OK)
        return leave_failed(options->engine.ranks, rank, err);
    isotile_ranks_leave(options->engine.ranks, NULL);
    return ISOTILE_OK;
}
