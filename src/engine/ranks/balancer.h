/* balancer: moves experts between ranks, between two steps, as their loads call for.
 *
 * Every rank counts the loads of all, so all make the same plan at the same step and switch to it
 * at once. The layers take turns, which spreads the moves over the interval. A plan is taken only
 * if it gains more than chance would explain. One thread at a time. */
#pragma once

#include "engine/ranks/placement.h"
#include "graph/dispatch.h"

/* All is borrowed. */
struct balancer_parts {
    const struct model *model;
    struct placement placement;
    struct dispatcher *dispatcher;
    struct collectives *fabric;
    struct allocator *allocator;
    struct stream *stream;
    const _Atomic uint64_t *loads; /* [layers][experts] */
};

struct balancer;

/* Tells the dispatcher where the experts were loaded. */
isotile_status balancer_create(const struct balancer_parts *parts, struct balancer **balancer,
                               isotile_error *err);
void balancer_destroy(struct balancer *balancer);

/* All ranks call it after each step. */
isotile_status balancer_step(struct balancer *balancer, isotile_error *err);

void balancer_add_stats(const struct balancer *balancer, isotile_engine_stats *stats);
