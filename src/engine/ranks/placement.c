#include "engine/ranks/placement.h"

enum {
    DEFAULT_INTERVAL = 1000
};

isotile_status placement_plan(struct model *model, const struct drafter *drafter,
                              const struct collectives *job, const isotile_engine_options *options,
                              struct placement *placement, isotile_error *err) {
    const char *policy = options->eplb ? options->eplb : "hierarchical";
    bool is_off = strcmp(policy, "off") == 0, is_global = strcmp(policy, "global") == 0;
    *placement = (struct placement){0};
    if (!is_off && !is_global && strcmp(policy, "hierarchical") != 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--eplb cannot be \"%.60s\"; choose hierarchical, global or off", policy);
    if (job && drafter && drafter->network)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "a draft model cannot run on several ranks; use --draft ngram or none");
    const struct expert_config *experts = &model->config.experts;
    if (!job || experts->count == 0)
        return ISOTILE_OK;
    /* With more, each rank would have some expert twice. */
    size_t n_ranks = job->n_ranks, most = experts->count * (n_ranks - 1);
    if (options->redundant_experts > most)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--redundant-experts can be at most %zu with %zu experts on %zu ranks",
                         most, experts->count, n_ranks);
    size_t n_own = div_up(experts->count + options->redundant_experts, n_ranks);
    placement->shape = (struct eplb_shape){experts->count, n_own * n_ranks, 1, 1, n_ranks};
    if (!is_global) {
        placement->shape.n_groups = max_size(1, experts->route.n_groups);
        placement->shape.n_nodes = job->n_nodes;
    }
    if (!is_off)
        placement->interval =
            options->rebalance_steps ? options->rebalance_steps : DEFAULT_INTERVAL;
    model_keep_slots(model, job->rank * n_own, n_own);
    return ISOTILE_OK;
}
