#include "tile/ascend/search.h"

#include "tile/pipe/file.h"
#include "tile/sim/simulate.h"

#include <math.h>
#include <stdio.h>

enum {
    MOST_SLOTS = 4,
    REHEARSED_PROGRAMS = 4
};

static const char *const pipelining_names[] = {"auto", "unroll", "skew", "dynamic"};
static const char *const vector_mode_names[] = {"mixed", "simd", "simt"};

struct search {
    struct tile_request request;
    const struct chip *chip;
    struct ascend_plan plan;      /* of the last attempt */
    struct tile_program *program; /* likewise */
    struct buf *text;
    bool has_seen_pipeline; /* in any attempt */
};

static isotile_status attempt(struct search *s, struct ascend_choices choices, isotile_error *err) {
    tile_program_destroy(s->program);
    s->plan = (struct ascend_plan){choices};
    if (!(s->program = tile_program_create()))
        return error_no_memory(err);
    s->program->chip = s->chip;
    s->program->plan = &s->plan;
    return tile_try(s->program, tile_compile, &s->request, err);
}

/* False if the memory that overflowed has as little in it as it can. */
static bool shrink(struct ascend_choices *choices, const struct ascend_plan *plan) {
    static const size_t least[TILE_SPACE_COUNT] = {
        [TILE_GM] = SIZE_MAX, [TILE_L1] = 1024, [TILE_L0A] = 1024,
        [TILE_L0B] = 1024,    [TILE_L0C] = 256, [TILE_UB] = 64};
    enum tile_space space = plan->overflowed;
    size_t *limit = &choices->limits[space], n_sums = min_size(choices->most_sums, plan->most_sums);
    if (space == TILE_L0C && n_sums > 1) {
        choices->most_sums = n_sums - 1;
        return true;
    }
    bool can_shrink = *limit > least[space];
    *limit = max_size(least[space], min_size(*limit, plan->largest) / 2);
    return can_shrink;
}

static isotile_status fit(struct search *s, struct ascend_choices choices, isotile_error *err) {
    for (;;) {
        isotile_status status = attempt(s, choices, err);
        bool is_short = status == ISOTILE_ERR_RESOURCES;
        s->has_seen_pipeline |= s->plan.n_pipelines > 0;
        if (is_short && s->plan.overflowed && shrink(&choices, &s->plan))
            continue;
        if (!is_short || !s->plan.n_pipelines)
            return status;
        choices.pipelining = PIPELINING_OFF;
    }
}

/* The modelled time, or infinity if the kernel cannot be compiled so. */
static double rehearse(struct search *s, struct ascend_choices choices) {
    choices.is_rehearsal = true;
    if (fit(s, choices, NULL) != ISOTILE_OK || (choices.pipelining && !s->plan.n_pipelines) ||
        tile_try(s->program, sim_prepare, NULL, NULL) != ISOTILE_OK)
        return INFINITY;
    size_t n_arguments = s->program->body->n_arguments;
    isotile_launch_args args = {sizeof args,
                                {REHEARSED_PROGRAMS, 1, 1},
                                arena_array(&s->program->arena, n_arguments + 1, sizeof(uint64_t)),
                                n_arguments};
    struct sim_request request = {s->program, &block_definitions, &args, .is_rehearsal = true};
    isotile_simulation *simulation = NULL;
    double time = args.arguments && sim_run(&request, &simulation, NULL) == ISOTILE_OK
                      ? sim_microseconds(simulation)
                      : INFINITY;
    sim_destroy(simulation);
    return time;
}

static struct ascend_choices fastest(struct search *s, struct ascend_choices best) {
    struct ascend_choices other = best;
    double least = rehearse(s, best), time;
    other.splits = false;
    if (s->plan.is_split && (time = rehearse(s, other)) < least) {
        best = other;
        least = time;
    }
    for (other = best; ++other.pipelining < PIPELINING_COUNT;) {
        if ((time = rehearse(s, other)) < least) {
            best = other;
            least = time;
        }
        if (!s->has_seen_pipeline)
            break;
    }
    return best;
}

static isotile_status find_choice(const char *what, const char *name, const char *const *names,
                                  size_t n_names, size_t *index, isotile_error *err) {
    char all[64] = "";
    for (*index = 0; *index < n_names; ++*index) {
        if (!name || strcmp(name, names[*index]) == 0)
            return ISOTILE_OK;
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", *all ? ", " : "",
                 names[*index]);
    }
    return error_set(err, ISOTILE_ERR_INVALID, "there is no %s \"%s\"; choose from: %s", what, name,
                     all);
}

static isotile_status first_choices(const struct chip *chip, const isotile_kernel_options *options,
                                    struct ascend_choices *choices, isotile_error *err) {
    size_t pipelining, vector_mode;
    TRY(find_choice("pipeline mode", options->pipeline, pipelining_names, PIPELINING_COUNT,
                    &pipelining, err));
    TRY(find_choice("vector mode", options->vector_mode, vector_mode_names, VECTOR_MODE_COUNT,
                    &vector_mode, err));
    if (options->n_slots > MOST_SLOTS)
        return error_set(err, ISOTILE_ERR_INVALID, "a buffer has 1 to %d slots, not %zu",
                         MOST_SLOTS, options->n_slots);
    const size_t *capacities = chip->capacity_bytes;
    *choices =
        (struct ascend_choices){pipelining,
                                vector_mode,
                                options->n_slots ? options->n_slots : 2,
                                .most_sums = SIZE_MAX,
                                .splits = true,
                                .reassociates = options->flags & ISOTILE_REASSOCIATE,
                                .has_disjoint_tensors = options->flags & ISOTILE_DISJOINT_TENSORS,
                                .limits = {[TILE_L1] = capacities[TILE_L1] / 2,
                                           [TILE_L0A] = capacities[TILE_L0A] / 2,
                                           [TILE_L0B] = capacities[TILE_L0B] / 2,
                                           [TILE_L0C] = capacities[TILE_L0C] / sizeof(float),
                                           [TILE_UB] = 1 << 17}};
    return ISOTILE_OK;
}

static void write_text(struct tile_program *program, void *context) {
    const struct search *s = context;
    const struct ascend_plan *plan = &s->plan;
    char remark[80];
    snprintf(remark, sizeof remark, "cube to vector %s, pipelining %s",
             plan->is_split ? "1:2" : "1:1",
             plan->n_pipelines ? pipelining_names[plan->choices.pipelining] : "off");
    if (s->request.last_pass)
        tile_print(program, s->text);
    else
        pipe_write(program, plan->is_mixed ? remark : NULL, s->text);
}

isotile_status ascend_compile(const struct tile_request *request, const struct chip *chip,
                              const isotile_kernel_options *options, struct buf *text,
                              isotile_error *err) {
    struct search s = {*request, chip, .text = text};
    struct ascend_choices choices;
    TRY(first_choices(chip, options, &choices, err));
    s.request.last_pass = NULL;
    isotile_status status = fit(&s, choices, err);
    if (status == ISOTILE_OK && s.plan.is_mixed && !choices.pipelining)
        status = fit(&s, fastest(&s, choices), err);
    s.request.last_pass = request->last_pass;
    if (request->last_pass) /* which may show why the later passes failed */
        status = attempt(&s, s.plan.choices, err);
    if (status == ISOTILE_OK)
        status = tile_try(s.program, write_text, &s, err);
    tile_program_destroy(s.program);
    return status;
}
