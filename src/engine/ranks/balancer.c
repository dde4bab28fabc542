#include "engine/ranks/balancer.h"

#include "graph/routes.h"

#include <math.h>
#include <stdlib.h>

enum {
    NO_EXPERT = -1
};

static const double least_gain = 0.02; /* of the heaviest rank's load */

struct balancer {
    struct balancer_parts parts;
    size_t n_own; /* slots of each rank */
    struct arena arena;
    int32_t *experts;        /* [layers][slots] */
    uint64_t *seen, *recent; /* [layers][experts]: the counts at the last plan; the loads for it */
    int32_t *planned, *next;
    struct replicas holders;
    struct parcel *sent, *received;
    struct block *staging; /* one stack of this rank's slots */
    uint64_t n_steps, n_rebalances, n_moved;
};

static const struct weight *expert_stack(const struct model *model, size_t layer, size_t index) {
    const struct weight_pair *pair = &model->roles[layer][ROLE_EXPERT_GATE + index / 2];
    return index % 2 ? pair->bias : pair->weight;
}

enum {
    N_STACKS = 2 * (ROLE_EXPERT_DOWN + 1 - ROLE_EXPERT_GATE)
};

static isotile_status prepare(struct balancer *b, isotile_error *err) {
    const struct model *model = b->parts.model;
    const struct eplb_shape *shape = &b->parts.placement.shape;
    size_t n_layers = model->config.n_layers, n_slots = shape->n_slots, most_bytes = 0;
    b->n_own = n_slots / shape->n_ranks;
    b->experts = arena_array(&b->arena, (n_layers + 2) * n_slots, sizeof *b->experts);
    b->seen = arena_array(&b->arena, 2 * n_layers * shape->n_experts, sizeof *b->seen);
    b->holders.starts = arena_array(&b->arena, shape->n_experts + 1, sizeof *b->holders.starts);
    b->holders.slots = arena_array(&b->arena, n_slots, sizeof *b->holders.slots);
    b->sent = arena_array(&b->arena, 2 * shape->n_ranks, sizeof *b->sent);
    if (!b->experts || !b->seen || !b->holders.starts || !b->holders.slots || !b->sent)
        return error_no_memory(err);
    b->planned = b->experts + n_layers * n_slots;
    b->next = b->planned + n_slots;
    b->recent = b->seen + n_layers * shape->n_experts;
    b->received = b->sent + shape->n_ranks;
    for (size_t layer = 0; layer < n_layers; layer++) {
        for (size_t slot = 0; slot < n_slots; slot++)
            b->experts[layer * n_slots + slot] = (int32_t)(slot % shape->n_experts);
        dispatcher_place(b->parts.dispatcher, layer, b->experts + layer * n_slots);
        for (size_t i = 0; i < N_STACKS; i++)
            if (expert_stack(model, layer, i))
                most_bytes = max_size(most_bytes, expert_stack(model, layer, i)->tensor.stride[2]);
    }
    if (b->parts.placement.interval == 0)
        return ISOTILE_OK;
    return allocator_acquire(b->parts.allocator, b->parts.stream, b->n_own * most_bytes,
                             &b->staging, err);
}

isotile_status balancer_create(const struct balancer_parts *parts, struct balancer **out,
                               isotile_error *err) {
    struct balancer *balancer = *out = calloc(1, sizeof *balancer);
    if (!balancer)
        return error_no_memory(err);
    balancer->parts = *parts;
    isotile_status status = prepare(balancer, err);
    if (status != ISOTILE_OK) {
        balancer_destroy(balancer);
        *out = NULL;
    }
    return status;
}

void balancer_destroy(struct balancer *balancer) {
    if (!balancer)
        return;
    block_release(balancer->staging);
    arena_free(&balancer->arena);
    free(balancer);
}

void balancer_add_stats(const struct balancer *balancer, isotile_engine_stats *stats) {
    stats->n_rebalances += balancer->n_rebalances;
    stats->n_moved_experts += balancer->n_moved;
}

/* ---- Moving ---- */

/* Orders one rank's planned experts such that those which it has already keep their slots. */
static void keep_slots(const int32_t *now, int32_t *planned, size_t n, int32_t *next) {
    for (size_t slot = 0; slot < n; slot++) {
        next[slot] = NO_EXPERT;
        for (size_t i = 0; i < n && next[slot] == NO_EXPERT; i++) {
            if (planned[i] == now[slot]) {
                next[slot] = planned[i];
                planned[i] = NO_EXPERT;
            }
        }
    }
    for (size_t slot = 0, i = 0; slot < n; slot++)
        while (next[slot] == NO_EXPERT)
            next[slot] = planned[i++];
}

/* The slot that a rank gets an expert from: its own if it has one. */
static size_t find_holder(const struct balancer *b, size_t rank, int32_t expert) {
    const uint32_t *start = b->holders.starts + expert;
    for (size_t i = start[0]; i < start[1]; i++)
        if (b->holders.slots[i] / b->n_own == rank)
            return b->holders.slots[i];
    return b->holders.slots[start[0] + rank % (start[1] - start[0])];
}

/* Every rank's new expert for its slot `own`, into its staging memory. */
static isotile_status fetch(struct balancer *b, const int32_t *now, const struct tensor *stack,
                            size_t own, isotile_error *err) {
    struct collectives *fabric = b->parts.fabric;
    size_t n_bytes = stack->stride[2], n_changed = 0;
    memset(b->sent, 0, 2 * fabric->n_ranks * sizeof *b->sent);
    for (size_t rank = 0; rank < fabric->n_ranks; rank++) {
        size_t slot = rank * b->n_own + own;
        if (b->next[slot] == now[slot])
            continue;
        size_t holder = find_holder(b, rank, b->next[slot]);
        n_changed++;
        if (holder / b->n_own == fabric->rank)
            b->sent[rank] = (struct parcel){holder % b->n_own * n_bytes, n_bytes};
        if (rank == fabric->rank)
            b->received[holder / b->n_own] = (struct parcel){own * n_bytes, n_bytes};
    }
    struct transfer transfer = {stack->data, block_data(b->staging), b->sent, b->received};
    return n_changed ? collectives_transfer(fabric, b->parts.stream, &transfer, err) : ISOTILE_OK;
}

/* No slot is overwritten before all that others need of it has gone out. */
static isotile_status move_stack(struct balancer *b, const int32_t *now, const struct tensor *stack,
                                 isotile_error *err) {
    size_t first = b->parts.fabric->rank * b->n_own, n_bytes = stack->stride[2];
    for (size_t own = 0; own < b->n_own; own++)
        TRY(fetch(b, now, stack, own, err));
    for (size_t own = 0; own < b->n_own; own++)
        if (b->next[first + own] != now[first + own])
            TRY(stream_copy(b->parts.stream, tensor_of_stack(stack, own).data,
                            (char *)block_data(b->staging) + own * n_bytes, n_bytes, COPY_ON_DEVICE,
                            err));
    return ISOTILE_OK;
}

static isotile_status adopt_plan(struct balancer *b, size_t layer, int32_t *now,
                                 isotile_error *err) {
    const struct eplb_shape *shape = &b->parts.placement.shape;
    for (size_t first = 0; first < shape->n_slots; first += b->n_own)
        keep_slots(now + first, b->planned + first, b->n_own, b->next + first);
    replicas_list(&b->holders, now, shape->n_slots, shape->n_experts);
    for (size_t i = 0; i < N_STACKS; i++)
        if (expert_stack(b->parts.model, layer, i))
            TRY(move_stack(b, now, &expert_stack(b->parts.model, layer, i)->tensor, err));
    for (size_t slot = 0; slot < shape->n_slots; slot++) {
        b->n_moved += now[slot] != b->next[slot];
        now[slot] = b->next[slot];
    }
    b->n_rebalances++;
    dispatcher_place(b->parts.dispatcher, layer, now);
    return ISOTILE_OK;
}

/* ---- Deciding ---- */

/* Each interval's counts weigh half as much as the next's. */
static isotile_status rebalance(struct balancer *b, size_t layer, isotile_error *err) {
    const struct eplb_shape *shape = &b->parts.placement.shape;
    size_t first = layer * shape->n_experts;
    for (size_t i = first; i < first + shape->n_experts; i++) {
        uint64_t count = b->parts.loads[i];
        b->recent[i] = b->recent[i] / 2 + count - b->seen[i];
        b->seen[i] = count;
    }
    int32_t *now = b->experts + layer * shape->n_slots;
    double before, after;
    TRY(eplb_plan(shape, b->recent + first, b->planned, err));
    TRY(eplb_heaviest(shape, b->recent + first, now, &before, err));
    TRY(eplb_heaviest(shape, b->recent + first, b->planned, &after, err));
    bool gains = before - after > fmax(least_gain * after, sqrt(after));
    return gains ? adopt_plan(b, layer, now, err) : ISOTILE_OK;
}

isotile_status balancer_step(struct balancer *balancer, isotile_error *err) {
    const struct model_config *config = &balancer->parts.model->config;
    size_t interval = balancer->parts.placement.interval, n_layers = config->n_layers;
    uint64_t step = ++balancer->n_steps;
    for (size_t layer = 0; interval && step >= interval && layer < n_layers; layer++)
        if (config->layers[layer].has_experts &&
            step % interval ==
                (interval < n_layers ? layer % interval : interval / n_layers * layer))
            TRY(rebalance(balancer, layer, err));
    return ISOTILE_OK;
}
