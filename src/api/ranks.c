/* The public functions on ranks and experts. An isotile_ranks is a job's collectives under another
 * name. */
#include "api/handles.h"

#include "backends/mpi/job.h"
#include "base/fpenv.h"

static const double default_timeout_seconds = 10;

void isotile_ranks_place(uint64_t *rank, uint64_t *n_ranks) {
    size_t own, count;
    job_place(&own, &count);
    *rank = own;
    *n_ranks = count;
}

isotile_status isotile_ranks_join(const isotile_ranks_options *given, isotile_ranks **ranks,
                                  isotile_error *err) {
    *ranks = NULL;
    isotile_ranks_options options = {0};
    TRY(api_read_struct(&options, sizeof options, given, err));
    double seconds = options.timeout_seconds;
    if (!(seconds == 0 || (seconds >= 1 && seconds <= 1e6)))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the ranks' timeout must be from 1 to 1000000 seconds, not %g", seconds);
    struct collectives *job;
    TRY(job_join(seconds > 0 ? seconds : default_timeout_seconds, &job, err));
    *ranks = (isotile_ranks *)job;
    return ISOTILE_OK;
}

isotile_status isotile_ranks_check(isotile_ranks *ranks, isotile_error *err) {
    return ranks ? api_job(ranks)->calls->check(api_job(ranks), err) : ISOTILE_OK;
}

void isotile_ranks_leave(isotile_ranks *ranks, const isotile_error *failure) {
    if (ranks && failure)
        api_job(ranks)->calls->abandon(api_job(ranks), failure);
    collectives_close(api_job(ranks));
}

isotile_status isotile_engine_follow(isotile_engine *engine, isotile_error *err) {
    struct engine *core = engine->core;
    if (core->driver.has_started)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "only the ranks after 0 follow; this engine takes requests");
    fpenv callers = fpenv_enter();
    isotile_status status = team_follow(core->team, core->pipelines, err);
    fpenv_leave(callers);
    return status;
}

void isotile_engine_get_loads(const isotile_engine *engine, uint64_t *expert_loads,
                              uint64_t *rank_loads) {
    const struct engine *core = engine->core;
    size_t n_layers = core->model->config.n_layers, n_experts = core->model->config.experts.count;
    const _Atomic uint64_t *of_ranks = core->loads + n_layers * n_experts;
    for (size_t i = 0; rank_loads && i < n_layers * core->n_ranks; i++)
        rank_loads[i] = of_ranks[i];
    for (size_t i = 0; i < n_layers * n_experts; i++) {
        uint64_t load = core->loads[i];
        if (expert_loads)
            expert_loads[i] = load;
        if (rank_loads && !core->team) /* only a team counts by rank */
            rank_loads[i / n_experts] += load;
    }
}
