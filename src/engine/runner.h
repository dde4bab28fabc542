/* runner: the one forward path. It runs a step, a ragged batch of rows from any number of
 * sequences, through the model and the sampler. It owns the KV cache's memory and borrows the
 * model. A step allocates nothing. One thread at a time. */
#pragma once

#include "model/model.h"
#include "ops/sample.h"

/* What a step has some number of. */
enum step_part {
    STEP_ROWS,
    STEP_PAGES,
    STEP_OUTPUTS,
    STEP_ADJUSTMENTS,
    STEP_PART_COUNT
};

struct step {
    size_t count[STEP_PART_COUNT];
    int32_t *tokens, *positions, *page_starts; /* for each row */
    int32_t *pages;                            /* the sequences' page lists, one after another */
    int32_t *output_rows;                      /* for each output, like the next two */
    struct sample_settings *settings;
    struct sample_result *results;
    struct sample_adjustment *adjustments;
};

struct runner_options {
    size_t most[STEP_PART_COUNT];
    enum dtype kv_type;
    size_t n_pages;
};

struct runner;

isotile_status runner_create(const struct model *model, const struct runner_options *options,
                             struct allocator *allocator, struct stream *stream,
                             struct runner **runner, isotile_error *err);
void runner_destroy(struct runner *runner);

/* An empty step with room for the most of each part. */
struct step *runner_begin_step(struct runner *runner);

/* Runs that step and fills in its results. */
isotile_status runner_run_step(struct runner *runner, isotile_error *err);

/* Copies out the logits of one of the last step's outputs. */
isotile_status runner_read_logits(struct runner *runner, size_t output, float *logits,
                                  isotile_error *err);
