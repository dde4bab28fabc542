/* eplb: decides which experts of a layer get replicas, and where they all lie, so that the ranks
 * carry about equal loads. The same loads give the same plan on every machine. */
#pragma once

#include "base/error.h"

/* The groups divide the experts, the nodes the ranks, and the ranks the slots. There are no fewer
 * slots than experts. Unless the nodes divide the groups too, both count as one: the global policy.
 * Otherwise each group stays within a node: the hierarchical one. */
struct eplb_shape {
    size_t n_experts, n_slots, n_groups, n_nodes, n_ranks;
};

/* Gives the expert of each slot, rank by rank. Every expert has at least one. */
isotile_status eplb_plan(const struct eplb_shape *shape, const uint64_t *loads, int32_t *experts,
                         isotile_error *err);

/* The load of the heaviest rank under a plan, where replicas share their expert's load evenly. */
isotile_status eplb_heaviest(const struct eplb_shape *shape, const uint64_t *loads,
                             const int32_t *experts, double *heaviest, isotile_error *err);
