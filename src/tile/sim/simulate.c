#include "tile/sim/simulate.h"

#include "base/digits.h"
#include "base/environment.h"
#include "tile/sim/machine.h"

#include <stdlib.h>

enum {
    DEFAULT_STEP_LIMIT = 200000000
};

static void make_lanes(struct machine *m, struct core *core) {
    static const enum tile_pipe pipes[2][CORE_CLOCKS] = {
        {PIPE_S, PIPE_MTE2, PIPE_MTE1, PIPE_M, PIPE_FIX}, {PIPE_S, PIPE_MTE2, PIPE_V, PIPE_MTE3}};
    size_t first = core->group->index * GROUP_CLOCKS + core->kind * CORE_CLOCKS;
    const enum tile_pipe *own = pipes[core->kind > 0];
    core->lanes[PIPE_NONE].core = core;
    for (size_t i = 0; i < CORE_CLOCKS && own[i]; i++)
        core->lanes[own[i]] = (struct lane){core, own[i], (uint32_t)(first + i),
                                            .clock = SIM_NEW(m, uint32_t, m->n_clocks)};
}

static void start_core(struct machine *m, struct group *group, size_t kind) {
    const struct tile_program *program = m->request->program;
    const struct tile_block *block = m->prepared->blocks[kind];
    struct core *core = &group->cores[kind];
    *core = (struct core){group, kind, m->record->n_cores, group->index};
    if (m->prepared->is_vector_only)
        core->share = group->index * CHIP_VECTOR_CORES + kind - 1;
    if (!block || core->share >= (size_t)m->n_programs)
        return;
    m->record->cores[m->record->n_cores++] =
        (struct sim_core){group->index, kind ? CORE_VECTOR0 + kind - 1 : CORE_CUBE};
    core->next = block->first;
    core->values = SIM_NEW(m, int64_t, program->n_values);
    core->pipe_flags = SIM_NEW(m, struct flag_state, PIPE_FLAG_COUNT);
    for (size_t i = 0; i < program->body->n_arguments; i++) {
        const struct tile_value *parameter = program->body->arguments[i];
        core->values[parameter->id] =
            tile_wrap(parameter->type.element, m->request->args->arguments[i]);
    }
    make_lanes(m, core);
    sim_schedule(m, &core->lanes[PIPE_NONE], 0);
}

static void start(struct machine *m) {
    const struct sim_request *request = m->request;
    const struct chip *chip = m->chip;
    size_t n_asked = request->is_rehearsal ? 1 : request->options.n_groups;
    size_t n_each = m->prepared->is_vector_only ? CHIP_VECTOR_CORES : 1;
    double part = request->is_rehearsal ? 1 / (double)chip->n_groups : 1;
    m->n_shares = (n_asked ? n_asked : chip->n_groups) * n_each;
    m->n_groups = div_up(min_size(m->n_shares, (size_t)m->n_programs), n_each);
    m->n_clocks = GROUP_CLOCKS * (m->prepared->has_atomics ? m->n_groups : 1);
    m->chip_rates[MISSES] = part * chip->gm_bytes_per_ns / chip->clock_ghz;
    m->chip_rates[HITS] = part * chip->l2_bytes_per_ns / chip->clock_ghz;
    size_t n_cores = m->n_groups * GROUP_CORES;
    m->agenda.items = SIM_NEW(m, struct appointment, n_cores * TILE_PIPE_COUNT);
    for (size_t kind = 0; kind < TRAFFIC_KINDS; kind++)
        m->copies[kind].items = SIM_NEW(m, struct appointment, n_cores * TILE_PIPE_COUNT);
    m->record->cores = sim_keep(m, n_cores, sizeof *m->record->cores);
    m->places = SIM_NEW(m, char, m->prepared->interpreter_bytes);
    m->groups = SIM_NEW(m, struct group, m->n_groups);
    for (size_t i = 0; i < m->n_groups; i++) {
        m->groups[i].index = i;
        for (size_t kind = 0; kind < GROUP_CORES; kind++)
            start_core(m, &m->groups[i], kind);
    }
}

static void simulate(struct machine *m) {
    m->escape = &m->own_escape;
    if (setjmp(m->own_escape)) {
        for (size_t i = 0; m->status != ISOTILE_ERR_MEMORY && i < m->n_groups * GROUP_CORES; i++)
            sim_account_unfinished(m, &m->groups[i / GROUP_CORES].cores[i % GROUP_CORES]);
        return;
    }
    sim_describe_program(m);
    sim_check_buffers(m);
    if (m->record->n_findings)
        return;
    start(m);
    for (struct lane *lane; (lane = traffic_next_event(m));) {
        if (lane->pipe)
            sim_advance(m, lane);
        else if (m->request->source)
            sim_issue_calls(m, lane->core);
        else
            sim_issue(m, lane->core);
    }
    for (size_t i = 0; i < m->n_groups; i++)
        sim_check_deadlock(m, &m->groups[i]);
    for (size_t i = 0; i < m->n_groups && !m->record->n_findings; i++)
        sim_check_flags_clear(m, &m->groups[i]);
}

static isotile_status find_step_limit(const struct sim_request *request, uint64_t *limit,
                                      isotile_error *err) {
    const char *text = request->is_rehearsal ? NULL : environment_text("ISOTILE_STEP_LIMIT");
    *limit = request->options.step_limit;
    if (*limit || !text) {
        *limit = *limit ? *limit : DEFAULT_STEP_LIMIT;
        return ISOTILE_OK;
    }
    if (!digits_parse(text, UINT64_MAX, limit) || *limit == 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "ISOTILE_STEP_LIMIT must be a positive whole number, not \"%s\"", text);
    return ISOTILE_OK;
}

static isotile_status check_options(const struct sim_request *request, isotile_error *err) {
    const struct chip *chip = request->program->chip;
    if (request->options.flags & ~(uint64_t)(ISOTILE_TIMING_ONLY | ISOTILE_KEEP_TIMELINE))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "the simulation's options have an unknown flag");
    if (request->options.n_groups > chip->n_groups)
        return error_set(err, ISOTILE_ERR_INVALID, "%s has %zu groups of cores, not %zu",
                         chip->name, chip->n_groups, request->options.n_groups);
    return ISOTILE_OK;
}

static isotile_status conclude(struct machine *m, isotile_simulation **simulation,
                               isotile_error *err) {
    isotile_simulation *record = m->record;
    const char *failure = m->run.error.message;
    record->cycles = m->now;
    if (*failure && !(record->failure = arena_copy(&record->arena, failure, strlen(failure))))
        m->status = ISOTILE_ERR_MEMORY;
    if (m->status == ISOTILE_ERR_MEMORY) {
        sim_destroy(record);
        return error_no_memory(err);
    }
    *simulation = record;
    if (record->n_findings)
        return error_set(err, ISOTILE_ERR_FINDING, "%s", record->findings[0].message);
    return *failure ? error_set(err, m->status, "%s", failure) : ISOTILE_OK;
}

isotile_status sim_run(const struct sim_request *request, isotile_simulation **simulation,
                       isotile_error *err) {
    const struct tile_program *program = request->program;
    const uint32_t *grid = request->args->grid;
    struct machine m = {{program, request->args, request->routines, PTHREAD_MUTEX_INITIALIZER,
                         INT64_MAX, .reach = sim_reach},
                        request,
                        program->prepared,
                        program->chip,
                        .has_values = !request->is_rehearsal &&
                                      !(request->options.flags & ISOTILE_TIMING_ONLY),
                        .n_programs = (int64_t)((uint64_t)grid[0] * grid[1] * grid[2])};
    TRY(check_options(request, err));
    TRY(find_step_limit(request, &m.step_limit, err));
    if (!(m.record = calloc(1, sizeof *m.record)))
        return error_no_memory(err);
    m.record->chip = m.chip;
    m.record->is_timing_only = !m.has_values;
    m.record->has_timeline = request->options.flags & ISOTILE_KEEP_TIMELINE;
    simulate(&m);
    sim_end_runners(&m);
    arena_free(&m.arena);
    buf_free(&m.text);
    return conclude(&m, simulation, err);
}
