#include "engine/ranks/eplb.h"

#include <stdlib.h>

struct item {
    double load;
    size_t index;
};

struct bin {
    double load;
    size_t n_items;
};

/* Each array has room for all slots. */
struct planner {
    struct item *items;
    struct bin *bins;
    size_t *groups;   /* node by node */
    size_t *experts;  /* of one node */
    size_t *replicas; /* for each of `experts` */
    size_t *entries;  /* the node's list, as indices into `experts` */
    size_t *slots;    /* the node's slots, as indices into `entries` */
};

static isotile_status check_division(size_t n_parts, const char *parts, size_t n_wholes,
                                     const char *wholes, isotile_error *err) {
    if (n_parts == 0 || n_wholes == 0 || n_wholes % n_parts != 0)
        return error_set(err, ISOTILE_ERR_INVALID, "%zu %s cannot be shared evenly among %zu %s",
                         n_wholes, wholes, n_parts, parts);
    return ISOTILE_OK;
}

static isotile_status check_shape(const struct eplb_shape *shape, isotile_error *err) {
    TRY(check_division(shape->n_groups, "groups", shape->n_experts, "experts", err));
    TRY(check_division(shape->n_nodes, "nodes", shape->n_ranks, "ranks", err));
    TRY(check_division(shape->n_ranks, "ranks", shape->n_slots, "slots for experts", err));
    if (shape->n_slots < shape->n_experts || shape->n_slots > INT32_MAX)
        return error_set(err, ISOTILE_ERR_INVALID, "%zu slots are too %s for %zu experts",
                         shape->n_slots, shape->n_slots < shape->n_experts ? "few" : "many",
                         shape->n_experts);
    return ISOTILE_OK;
}

static int heaviest_first(const void *left, const void *right) {
    const struct item *a = left, *b = right;
    if (a->load != b->load)
        return a->load > b->load ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Gives the items' indices bin by bin, in the order of their arrival. */
static void pack(const struct planner *planner, size_t n_items, size_t n_bins, size_t *packed) {
    struct item *items = planner->items;
    struct bin *bins = planner->bins;
    size_t room = n_items / n_bins;
    if (room > 1)
        qsort(items, n_items, sizeof *items, heaviest_first);
    for (size_t b = 0; b < n_bins; b++)
        bins[b] = (struct bin){0};
    for (size_t i = 0, first_open = 0; i < n_items; i++) {
        while (bins[first_open].n_items == room)
            first_open++;
        size_t lightest = first_open;
        for (size_t b = first_open + 1; b < n_bins; b++)
            if (bins[b].n_items < room && bins[b].load < bins[lightest].load)
                lightest = b;
        packed[lightest * room + bins[lightest].n_items++] = items[i].index;
        bins[lightest].load += items[i].load;
    }
}

static double replica_load(const struct planner *planner, const uint64_t *loads, size_t index) {
    return (double)loads[planner->experts[index]] / (double)planner->replicas[index];
}

static void replicate(const struct planner *planner, const uint64_t *loads, size_t n_experts,
                      size_t n_slots) {
    for (size_t i = 0; i < n_experts; i++) {
        planner->entries[i] = i;
        planner->replicas[i] = 1;
    }
    for (size_t entry = n_experts; entry < n_slots; entry++) {
        size_t hottest = 0;
        for (size_t i = 1; i < n_experts; i++)
            if (replica_load(planner, loads, i) > replica_load(planner, loads, hottest))
                hottest = i;
        planner->entries[entry] = hottest;
        planner->replicas[hottest]++;
    }
}

static void plan(const struct planner *planner, const struct eplb_shape *shape,
                 const uint64_t *loads, int32_t *experts) {
    bool is_hierarchical = shape->n_groups % shape->n_nodes == 0;
    size_t n_groups = is_hierarchical ? shape->n_groups : 1;
    size_t n_nodes = is_hierarchical ? shape->n_nodes : 1;
    size_t group_size = shape->n_experts / n_groups;
    for (size_t group = 0; group < n_groups; group++) {
        planner->items[group] = (struct item){0, group};
        for (size_t i = 0; i < group_size; i++)
            planner->items[group].load += (double)loads[group * group_size + i];
    }
    pack(planner, n_groups, n_nodes, planner->groups);

    size_t n_experts = shape->n_experts / n_nodes, n_slots = shape->n_slots / n_nodes;
    for (size_t node = 0; node < n_nodes; node++) {
        const size_t *groups = planner->groups + node * (n_groups / n_nodes);
        for (size_t g = 0; g < n_groups / n_nodes; g++)
            for (size_t i = 0; i < group_size; i++)
                planner->experts[g * group_size + i] = groups[g] * group_size + i;
        replicate(planner, loads, n_experts, n_slots);
        for (size_t i = 0; i < n_slots; i++)
            planner->items[i] = (struct item){replica_load(planner, loads, planner->entries[i]), i};
        pack(planner, n_slots, shape->n_ranks / n_nodes, planner->slots);
        for (size_t i = 0; i < n_slots; i++)
            *experts++ = (int32_t)planner->experts[planner->entries[planner->slots[i]]];
    }
}

isotile_status eplb_plan(const struct eplb_shape *shape, const uint64_t *loads, int32_t *experts,
                         isotile_error *err) {
    TRY(check_shape(shape, err));
    size_t n = shape->n_slots;
    struct item *items = calloc(n, sizeof *items);
    struct bin *bins = calloc(n, sizeof *bins);
    size_t *lists = calloc(n, 5 * sizeof *lists);
    bool has_memory = items && bins && lists;
    if (has_memory)
        plan(&(struct planner){items, bins, lists, lists + n, lists + 2 * n, lists + 3 * n,
                               lists + 4 * n},
             shape, loads, experts);
    free(items);
    free(bins);
    free(lists);
    return has_memory ? ISOTILE_OK : error_no_memory(err);
}

isotile_status eplb_heaviest(const struct eplb_shape *shape, const uint64_t *loads,
                             const int32_t *experts, double *heaviest, isotile_error *err) {
    TRY(check_shape(shape, err));
    for (size_t slot = 0; slot < shape->n_slots; slot++)
        if (experts[slot] < 0 || (size_t)experts[slot] >= shape->n_experts)
            return error_set(err, ISOTILE_ERR_INVALID, "slot %zu holds expert %d, of only %zu",
                             slot, experts[slot], shape->n_experts);
    size_t *replicas = calloc(shape->n_experts, sizeof *replicas);
    if (!replicas)
        return error_no_memory(err);
    for (size_t slot = 0; slot < shape->n_slots; slot++)
        replicas[experts[slot]]++;
    *heaviest = 0;
    for (size_t rank = 0; rank < shape->n_ranks; rank++) {
        double load = 0;
        for (size_t i = 0; i < shape->n_slots / shape->n_ranks; i++, experts++)
            load += (double)loads[*experts] / (double)replicas[*experts];
        *heaviest = load > *heaviest ? load : *heaviest;
    }
    free(replicas);
    return ISOTILE_OK;
}
