/* runner: the one forward path. It runs a step, a ragged batch of rows from any number of
 * sequences, through the model and the sampler. It owns the KV cache's memory and borrows the
 * model. A step allocates nothing. One thread at a time.
 *
 * A step is queued in two parts, so that the device need never wait for the host. Its forward pass
 * can be queued while the step before still runs, and takes that step's picks on the device. Only
 * its sampling needs what the host makes of those picks. */
#pragma once

#include "model/decoder.h"
#include "ops/sample.h"

/* What a step has some number of. */
enum step_part {
    STEP_ROWS,
    STEP_PAGES,
    STEP_OUTPUTS,
    STEP_ADJUSTMENTS,
    STEP_MASK_WORDS,
    STEP_PART_COUNT
};

enum {
    RUNNER_STEPS = 2 /* how many can be under way */
};

struct step {
    size_t count[STEP_PART_COUNT];
    /* Nothing else is queued before it has been waited for. Then it need not start any earlier, and
     * the CPU runs it on the waiting thread, which saves waking two. */
    bool is_alone;

    /* For the forward pass. A token may be a sample_feed_token of the step before. */
    int32_t *tokens, *positions, *page_starts; /* for each row */
    int32_t *pages;                            /* the sequences' page lists, one after another */
    int32_t *output_rows;                      /* for each output */

    /* For sampling. */
    struct sample_settings *settings; /* for each output */
    float **logits;                   /* for each output: NULL, or where to copy its row */
    struct sample_adjustment *adjustments;
    uint32_t *masks;

    /* Results. The times are those at which the device began and ended each part. */
    struct sample_result *results;
    double forward_times[2], sampling_times[2];
    struct event *done;
};

/* Returns where the list begins. */
static inline size_t step_add_pages(struct step *step, const int32_t *pages, size_t n_pages) {
    memcpy(step->pages + step->count[STEP_PAGES], pages, n_pages * sizeof *pages);
    return (step->count[STEP_PAGES] += n_pages) - n_pages;
}

static inline void step_add_row(struct step *step, int32_t token, size_t position,
                                size_t first_page) {
    size_t row = step->count[STEP_ROWS]++;
    step->tokens[row] = token;
    step->positions[row] = (int32_t)position;
    step->page_starts[row] = (int32_t)first_page;
}

/* For the last row. Returns its number. */
static inline size_t step_add_output(struct step *step) {
    step->output_rows[step->count[STEP_OUTPUTS]] = (int32_t)step->count[STEP_ROWS] - 1;
    return step->count[STEP_OUTPUTS]++;
}

struct runner_options {
    size_t most[STEP_PART_COUNT];
    enum dtype kv_type;
    size_t n_pages;
    struct decoder_tap tap;
};

struct runner;

isotile_status runner_create(const struct model *model, const struct runner_options *options,
                             struct allocator *allocator, struct stream *stream,
                             struct runner **runner, isotile_error *err);
void runner_destroy(struct runner *runner);

/* A bit for each kind of operator that the device would leave to the CPU. The model need not be
 * loaded. */
isotile_status runner_find_fallbacks(const struct model *model, enum dtype kv_type,
                                     struct device *device, uint32_t *fallbacks,
                                     isotile_error *err);

/* One of the RUNNER_STEPS steps. Each has room for the most of each part. */
struct step *runner_step(struct runner *runner, size_t index);

/* Queue these two for one step before the next, and change no queued array until the wait. */
isotile_status runner_queue_forward(struct runner *runner, struct step *step, isotile_error *err);
isotile_status runner_queue_sampling(struct runner *runner, struct step *step, isotile_error *err);
isotile_status runner_wait(struct runner *runner, struct step *step, isotile_error *err);

/* Starts what has been queued of a step that is alone, while the host has other work. */
void runner_flush(struct runner *runner);

/* After a failure: returns once the device has let go of all steps. */
void runner_drain(struct runner *runner);
