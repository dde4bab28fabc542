/* pipeline: keeps the device busy with the scheduler's steps, and hands out their results.
 *
 *     device   | forward 1 | sample 1 | forward 2              | sample 2 | forward 3
 *     host       plan 2                 deliver 1, masks 2, plan 3          deliver 2, ...
 *
 * A step is planned before the picks of the last are known, so a sequence that stops has one more
 * row computed, whose result is dropped. Steps with drafts take turns with the host instead. One
 * thread at a time. */
#pragma once

#include "base/trace.h"
#include "engine/draft/speculator.h"
#include "engine/runner.h"

struct flight {
    struct step *step;
    struct ticket *tickets;
    bool is_under_way;
};

struct pipeline {
    struct scheduler scheduler;
    struct runner *runner; /* NULL if another rank runs its steps */
    struct arena arena;
    struct speculator *speculator; /* NULL without a drafter */
    struct trace *trace;
    size_t n_vocab;
    struct flight flights[RUNNER_STEPS];
    size_t newest;
    uint64_t n_prefill_rows; /* of the steps that were mostly prompts */
    double prefill_seconds;
    isotile_error failure; /* of the device. After one, the cache cannot be trusted. */
};

/* All is borrowed. The drafter and the trace may be NULL. */
struct pipeline_parts {
    const struct model *model;
    struct drafter *drafter;
    const struct budget *budget;
    struct allocator *allocator;
    struct stream *stream; /* NULL if another rank runs the steps */
    struct trace *trace;
    struct expert_places experts;
    struct porter *porter; /* NULL without a store */
};

/* Takes a zeroed struct, and starts the drafter. Free it whether or not this succeeds, with no
 * sequence left in it. */
isotile_status pipeline_init(struct pipeline *pipeline, const struct pipeline_parts *parts,
                             isotile_error *err);
void pipeline_free(struct pipeline *pipeline);

/* Takes a sequence out of the scheduler and drops the results that it still has coming. */
void pipeline_remove(struct pipeline *pipeline, struct sequence *sequence);

/* Queues a step if there is one, and delivers the one before. Returns false if it had neither. */
bool pipeline_advance(struct pipeline *pipeline);

/* ---- In its place, for a caller that has the steps run itself, one at a time ---- */

static inline struct step *pipeline_step(const struct pipeline *pipeline) {
    return pipeline->flights->step;
}

/* Fills in all of that step, which may have no rows, and queues its moves if it has a runner. */
isotile_status pipeline_plan(struct pipeline *pipeline, isotile_error *err);
void pipeline_deliver(struct pipeline *pipeline);

/* Fails every sequence. */
void pipeline_fail(struct pipeline *pipeline, const isotile_error *failure);
