#include "engine/step.h"

#define ARRAY(field, part)                                                                         \
    { offsetof(struct step, field), part, sizeof *((struct step *)0)->field }

static const struct {
    size_t offset;
    enum step_part part;
    size_t item_bytes;
} arrays[N_STEP_INPUTS] = {
    [INPUT_TOKENS] = ARRAY(tokens, STEP_ROWS),
    [INPUT_POSITIONS] = ARRAY(positions, STEP_ROWS),
    [INPUT_PAGE_STARTS] = ARRAY(page_starts, STEP_ROWS),
    [INPUT_WINDOW_STARTS] = ARRAY(window_starts, STEP_ROWS),
    [INPUT_FLOORS] = ARRAY(floors, STEP_ROWS),
    [INPUT_STORE_STARTS] = ARRAY(store_starts, STEP_ROWS),
    [INPUT_PAGES] = ARRAY(pages, STEP_PAGES),
    [INPUT_OUTPUT_ROWS] = ARRAY(output_rows, STEP_OUTPUTS),
    [INPUT_RUNS] = ARRAY(runs, STEP_RUNS),
    [INPUT_SETTINGS] = ARRAY(settings, STEP_OUTPUTS),
    [INPUT_ADJUSTMENTS] = ARRAY(adjustments, STEP_ADJUSTMENTS),
    [INPUT_MASKS] = ARRAY(masks, STEP_MASK_WORDS),
};

struct step_array step_array(const struct step *step, enum step_input input) {
    struct step_array array = {NULL, arrays[input].part, arrays[input].item_bytes};
    memcpy(&array.items, (const char *)step + arrays[input].offset, sizeof array.items);
    return array;
}

isotile_status step_init(struct step *step, const size_t *most, struct arena *arena,
                         isotile_error *err) {
    *step = (struct step){.logits = arena_array(arena, most[STEP_OUTPUTS], sizeof *step->logits),
                          .results = arena_array(arena, most[STEP_OUTPUTS], sizeof *step->results)};
    step->takes_hidden = arena_array(arena, most[STEP_OUTPUTS], sizeof *step->takes_hidden);
    bool has_memory = step->logits && step->takes_hidden && step->results;
    for (size_t i = 0; i < N_STEP_INPUTS; i++) {
        void *items = arena_array(arena, most[arrays[i].part], arrays[i].item_bytes);
        memcpy((char *)step + arrays[i].offset, &items, sizeof items);
        has_memory &= items != NULL;
    }
    return has_memory ? ISOTILE_OK : error_no_memory(err);
}
