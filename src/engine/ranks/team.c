#include "engine/ranks/team.h"

#include "base/clock.h"
#include "engine/ranks/balancer.h"
#include "engine/ranks/courier.h"

#include <stdlib.h>

struct team {
    struct collectives *job, *own_fabric; /* the second is NULL if the job serves as that */
    struct stream *stream;
    struct courier courier;
    struct dispatcher *dispatcher;
    struct balancer *balancer;
    uint64_t n_steps;
    isotile_error failure;
    struct step *steps[]; /* on rank 0, of each rank */
};

static isotile_status spread_experts(struct team *team, const struct team_parts *parts,
                                     isotile_error *err) {
    const struct model_config *config = &parts->model->config;
    const struct budget *budget = parts->budget;
    struct device *device = parts->stream->device;
    if (device->calls->collectives_open)
        TRY(device->calls->collectives_open(device, team->job, &team->own_fabric, err));
    struct dispatch_options options = {
        .job = team->job,
        .fabric = team->own_fabric ? team->own_fabric : team->job,
        .n_layers = config->n_layers,
        .n_experts = config->experts.count,
        .n_chosen = config->experts.n_chosen,
        .most_rows = budget->prefill_chunk + budget->max_streams + budget->max_draft_rows +
                     MAX_PROMPT_OUTPUTS,
        .slots_per_rank = parts->placement->shape.n_slots / team->job->n_ranks,
        .loads = parts->loads,
        .rank_loads = parts->loads + config->n_layers * config->experts.count};
    TRY(dispatcher_create(&options, &team->dispatcher, err));
    struct balancer_parts balancing = {parts->model,   *parts->placement, team->dispatcher,
                                       options.fabric, parts->allocator,  parts->stream,
                                       parts->loads};
    return balancer_create(&balancing, &team->balancer, err);
}

isotile_status team_create(const struct team_parts *parts, struct team **out, isotile_error *err) {
    struct team *team = *out = calloc(1, sizeof *team + parts->job->n_ranks * sizeof *team->steps);
    if (!team)
        return error_no_memory(err);
    team->job = parts->job;
    team->stream = parts->stream;
    TRY(courier_init(&team->courier, team->job, parts->model->config.n_vocab, err));
    return parts->placement->shape.n_slots ? spread_experts(team, parts, err) : ISOTILE_OK;
}

void team_destroy(struct team *team) {
    if (!team)
        return;
    if (team->job->rank > 0 && team->courier.orders && !team->courier.orders->is_last) {
        error_write(&team->failure, ISOTILE_ERR_INVALID, "it closed its engine before rank 0 did");
        team->job->calls->abandon(team->job, &team->failure);
    }
    if (team->job->rank == 0 && team->job->calls->check(team->job, NULL) == ISOTILE_OK)
        courier_send(&team->courier, NULL, &team->failure);
    collectives_close(team->own_fabric);
    stream_synchronize(team->stream, NULL);
    balancer_destroy(team->balancer);
    dispatcher_destroy(team->dispatcher);
    courier_free(&team->courier);
    free(team);
}

struct dispatcher *team_dispatcher(const struct team *team) {
    return team ? team->dispatcher : NULL;
}

void team_add_stats(const struct team *team, isotile_engine_stats *stats) {
    stats->n_steps = team->n_steps;
    if (team->balancer)
        balancer_add_stats(team->balancer, stats);
}

/* A rank without rows still has its experts to run. */
static isotile_status run_step(struct team *team, struct pipeline *pipeline, isotile_error *err) {
    struct step *step = pipeline_step(pipeline);
    for (size_t rank = 0; team->dispatcher && rank < team->job->n_ranks; rank++)
        for (size_t part = 0; part < STEP_PART_COUNT; part++)
            dispatcher_expect(team->dispatcher, rank, part, team->courier.orders[rank].count[part]);
    step->is_alone = true;
    team->n_steps++;
    TRY(runner_queue_forward(pipeline->runner, step, err));
    TRY(runner_queue_sampling(pipeline->runner, step, err));
    return runner_wait(pipeline->runner, step, err);
}

static isotile_status rebalance(struct team *team, isotile_error *err) {
    return team->balancer ? balancer_step(team->balancer, err) : ISOTILE_OK;
}

static isotile_status lead(struct team *team, struct pipeline *pipelines, bool *has_worked,
                           isotile_error *err) {
    size_t n_ranks = team->job->n_ranks;
    for (size_t rank = 0; rank < n_ranks; rank++) {
        TRY(pipeline_plan(&pipelines[rank], err));
        team->steps[rank] = pipeline_step(&pipelines[rank]);
        *has_worked |= team->steps[rank]->count[STEP_ROWS] > 0 || team->steps[rank]->n_moves > 0;
    }
    if (!*has_worked)
        return ISOTILE_OK;
    double start = clock_seconds();
    TRY(courier_send(&team->courier, team->steps, err));
    TRY(run_step(team, pipelines, err));
    TRY(courier_collect(&team->courier, team->steps, err));
    double end = clock_seconds(); /* every rank's step takes as long as all together */
    for (size_t rank = 0; rank < n_ranks; rank++) {
        struct step *step = team->steps[rank];
        step->forward_times[0] = start;
        step->forward_times[1] = step->sampling_times[0] = step->sampling_times[1] = end;
        pipeline_deliver(&pipelines[rank]);
    }
    return rebalance(team, err);
}

bool team_lead(struct team *team, struct pipeline *pipelines) {
    bool has_worked = false;
    if (team->failure.status == ISOTILE_OK &&
        lead(team, pipelines, &has_worked, &team->failure) == ISOTILE_OK)
        return has_worked;
    team->job->calls->abandon(team->job, &team->failure);
    for (size_t rank = 0; rank < team->job->n_ranks; rank++)
        pipeline_fail(&pipelines[rank], &team->failure);
    return false;
}

static isotile_status follow(struct team *team, struct pipeline *pipeline, isotile_error *err) {
    while (!team->courier.orders->is_last) {
        TRY(courier_receive(&team->courier, pipeline_step(pipeline), err));
        if (team->courier.orders->is_last)
            break;
        TRY(runner_queue_moves(pipeline->runner, pipeline_step(pipeline), err));
        TRY(run_step(team, pipeline, err));
        TRY(courier_reply(&team->courier, pipeline_step(pipeline), err));
        TRY(rebalance(team, err));
    }
    return ISOTILE_OK;
}

isotile_status team_follow(struct team *team, struct pipeline *pipeline, isotile_error *err) {
    if (follow(team, pipeline, &team->failure) == ISOTILE_OK)
        return ISOTILE_OK;
    team->job->calls->abandon(team->job, &team->failure);
    return error_set(err, team->failure.status, "%s", team->failure.message);
}
