/* team: the ranks of one engine, which take their steps together.
 *
 * Each rank has all weights but the experts, a KV cache of its own, and its share of the sequences.
 * Rank 0 has the requests and a scheduler for every rank. The others know no sequence: they get a
 * step, run it, and send back its picks. A failure on any rank fails the job.
 * One thread at a time. */
#pragma once

#include "engine/pipeline.h"
#include "engine/ranks/placement.h"

/* All is borrowed. The model has been loaded. */
struct team_parts {
    struct collectives *job;
    const struct model *model;
    const struct placement *placement;
    const struct budget *budget;
    struct allocator *allocator;
    struct stream *stream;
    _Atomic uint64_t *loads; /* [layers][experts], and then [layers][ranks] */
};

struct team;

/* Destroy it whether or not this succeeds. */
isotile_status team_create(const struct team_parts *parts, struct team **team, isotile_error *err);

/* On rank 0, it ends the others' team_follow. Accepts NULL. */
void team_destroy(struct team *team);

/* NULL for a NULL team or a model without experts. */
struct dispatcher *team_dispatcher(const struct team *team);

/* On rank 0: pipeline_advance for the pipelines of all ranks. */
bool team_lead(struct team *team, struct pipeline *pipelines);

/* On the others: runs steps until there are no more. */
isotile_status team_follow(struct team *team, struct pipeline *pipeline, isotile_error *err);

void team_add_stats(const struct team *team, isotile_engine_stats *stats);
