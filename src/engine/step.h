/* step: a ragged batch of rows from any number of sequences, as arrays in host memory. */
#pragma once

#include "base/arena.h"
#include "ops/delta.h"
#include "ops/sample.h"
#include "runtime/device.h"

/* What a step has some number of. */
enum step_part {
    STEP_ROWS,
    STEP_PAGES,
    STEP_OUTPUTS,
    STEP_ADJUSTMENTS,
    STEP_MASK_WORDS,
    STEP_RUNS,
    STEP_PART_COUNT
};

enum page_kind {
    PAGE_LASTING,
    PAGE_WINDOW,
    PAGE_DRAFTED, /* a drafter's part of a lasting page */
    PAGE_STATE,   /* a slot of recurrent state, without its logs */
    N_PAGE_KINDS
};

enum {
    MAX_PAGE_MOVES = 256
};

/* A copy of a page of the KV cache, from or to the host's memory. */
struct page_move {
    enum page_kind kind;
    int32_t page;
    bool is_export;
    size_t n_bytes;
    void *bytes;
};

struct step {
    size_t count[STEP_PART_COUNT];
    /* Nothing else is queued before it has been waited for. Then it need not start any earlier, and
     * the CPU runs it on the waiting thread, which saves waking two. */
    bool is_alone;

    /* These come first, in order. */
    struct page_move moves[MAX_PAGE_MOVES];
    size_t n_moves;

    /* For the forward pass. A token may be a sample_feed_token of the step before. */
    int32_t *tokens, *positions, *page_starts;      /* for each row */
    int32_t *window_starts, *floors, *store_starts; /* for each row; see struct row_places */
    int32_t *pages;         /* the sequences' page lists, one after another */
    int32_t *output_rows;   /* for each output */
    struct delta_run *runs; /* for each sequence, if a layer is recurrent */

    /* For sampling. */
    struct sample_settings *settings; /* for each output */
    float **logits;                   /* for each output: NULL, or where to copy its row */
    bool *takes_hidden;               /* for each output: that row is its hidden state instead */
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
    step->page_starts[row] = step->store_starts[row] = (int32_t)first_page;
}

/* For the last row. Returns its number. */
static inline size_t step_add_output(struct step *step) {
    step->output_rows[step->count[STEP_OUTPUTS]] = (int32_t)step->count[STEP_ROWS] - 1;
    return step->count[STEP_OUTPUTS]++;
}

/* The arrays that the host fills in. */
enum step_input {
    INPUT_TOKENS,
    INPUT_POSITIONS,
    INPUT_PAGE_STARTS,
    INPUT_WINDOW_STARTS,
    INPUT_FLOORS,
    INPUT_STORE_STARTS,
    INPUT_PAGES,
    INPUT_OUTPUT_ROWS,
    INPUT_RUNS,
    INPUT_SETTINGS, /* from here on, they are for sampling */
    INPUT_ADJUSTMENTS,
    INPUT_MASKS,
    N_STEP_INPUTS
};

struct step_array {
    void *items;
    enum step_part part;
    size_t item_bytes;
};

struct step_array step_array(const struct step *step, enum step_input input);

/* Gives the step room for the most of each part, but no event. */
isotile_status step_init(struct step *step, const size_t *most, struct arena *arena,
                         isotile_error *err);
