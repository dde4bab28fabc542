/* runner: the one forward path. It runs a step, a ragged batch of rows from any number of
 * sequences, through the model and the sampler. It owns the KV cache's memory and borrows the
 * model. A step allocates nothing. One thread at a time.
 *
 * A step is queued in two parts, so that the device need never wait for the host. Its forward pass
 * can be queued while the step before still runs, and takes that step's picks on the device. Only
 * its sampling needs what the host makes of those picks. */
#pragma once

#include "engine/kv_memory.h"
#include "model/decoder.h"

enum {
    RUNNER_STEPS = 2 /* how many can be under way */
};

struct runner_options {
    size_t most[STEP_PART_COUNT];
    struct kv_shape kv;
    size_t context;
    struct expert_places experts;
    struct decoder_tap tap;
    const struct kv_memory *drafted; /* of a drafter with a network; borrowed */
};

struct runner;

isotile_status runner_create(const struct model *model, const struct runner_options *options,
                             struct allocator *allocator, struct stream *stream,
                             struct runner **runner, isotile_error *err);
void runner_destroy(struct runner *runner);

/* A bit for each kind of operator that the device would leave to the CPU. The model need not be
 * loaded. */
isotile_status runner_find_fallbacks(const struct model *model, enum dtype kv_type,
                                     struct device *device, uint64_t *fallbacks,
                                     isotile_error *err);

/* One of the RUNNER_STEPS steps. Each has room for the most of each part. */
struct step *runner_step(struct runner *runner, size_t index);

const struct kv_memory *runner_kv(const struct runner *runner);

/* Queue these for one step before the next, and change no queued array until the wait. */
isotile_status runner_queue_moves(struct runner *runner, const struct step *step,
                                  isotile_error *err);
isotile_status runner_queue_forward(struct runner *runner, struct step *step, isotile_error *err);
isotile_status runner_queue_sampling(struct runner *runner, struct step *step, isotile_error *err);
isotile_status runner_wait(struct runner *runner, struct step *step, isotile_error *err);

/* Starts what has been queued of a step that is alone, while the host has other work. */
void runner_flush(struct runner *runner);

/* Returns once the device has let go of all steps, also after a failure. */
isotile_status runner_drain(struct runner *runner, isotile_error *err);
