#include "tile/report/summary.h"

#include "tile/sim/simulate.h"

#include <math.h>
#include <stdio.h>

/* From this share of the time, a pipe or the way to GM counts as what sets the pace. */
#define LIMITING_SHARE 0.7

const struct report_pipe report_pipes[REPORT_PIPES] = {
    {"cube.S", true, PIPE_S},          {"cube.MTE2", true, PIPE_MTE2},
    {"cube.MTE1", true, PIPE_MTE1},    {"cube.M", true, PIPE_M},
    {"cube.FIX", true, PIPE_FIX},      {"vector.S", false, PIPE_S},
    {"vector.MTE2", false, PIPE_MTE2}, {"vector.V", false, PIPE_V},
    {"vector.MTE3", false, PIPE_MTE3},
};

/* A fault may end the run in the middle of an instruction. */
static double share(double part, double whole) {
    return whole > 0 ? fmin(part / whole, 1) : 0;
}

static struct report_load load_of(const isotile_simulation *record,
                                  const struct report_pipe *pipe) {
    struct report_load load = {0};
    for (size_t i = 0; i < record->n_cores; i++) {
        if (!report_core_has(&record->cores[i], pipe))
            continue;
        const struct sim_pipe_totals *totals = &record->cores[i].pipes[pipe->pipe];
        double busy = share(totals->busy_cycles, record->cycles);
        load.n_cores++;
        load.busy += busy;
        load.waiting += share(totals->waiting_cycles, record->cycles);
        load.most_busy = fmax(load.most_busy, busy);
    }
    load.busy = share(load.busy, (double)load.n_cores);
    load.waiting = share(load.waiting, (double)load.n_cores);
    return load;
}

static void rank(struct report_summary *summary, const struct sim_site *site) {
    size_t at = summary->n_costliest;
    for (; at > 0 && summary->costliest[at - 1]->cycles < site->cycles; at--)
        if (at < REPORT_COSTLIEST)
            summary->costliest[at] = summary->costliest[at - 1];
    if (at < REPORT_COSTLIEST)
        summary->costliest[at] = site;
    summary->n_costliest = min_size(summary->n_costliest + 1, REPORT_COSTLIEST);
}

#define CONCLUDE(bottleneck, name, ...)                                                            \
    ((bottleneck)->kind = (name),                                                                  \
     (void)snprintf((bottleneck)->sentence, sizeof(bottleneck)->sentence, __VA_ARGS__))

static void find_bottleneck(struct report_summary *summary) {
    struct report_bottleneck *found = &summary->bottleneck;
    const struct chip *chip = summary->record->chip;
    size_t busiest = 0;
    for (size_t i = 1; i < REPORT_PIPES; i++)
        if (summary->loads[i].busy > summary->loads[busiest].busy)
            busiest = i;
    const struct report_load *load = &summary->loads[busiest];
    const struct report_pipe *pipe = &report_pipes[busiest];
    const char *core = pipe->is_cube ? "cube" : "vector", *name = tile_pipe_names[pipe->pipe];
    /* A copy that waits for bandwidth keeps its pipe busy. */
    bool reaches_gm = pipe->pipe == PIPE_MTE2 || pipe->pipe == PIPE_MTE3 || pipe->pipe == PIPE_FIX;
    found->pipe = load->busy > 0 ? pipe : NULL;
    if (2 * chip->launch_us > summary->microseconds)
        CONCLUDE(found, "launch",
                 "The launch's overhead takes %.0f%% of the time: there is too little work for "
                 "the pipes to matter much.",
                 100 * chip->launch_us / summary->microseconds);
    else if (summary->bandwidth >= LIMITING_SHARE &&
             (reaches_gm || summary->bandwidth > load->busy))
        CONCLUDE(found, "bandwidth",
                 "The bandwidth of GM and L2 sets the pace: the copies use %.0f%% of it.",
                 100 * summary->bandwidth);
    else if (load->busy >= LIMITING_SHARE)
        CONCLUDE(found, "pipe",
                 "The %s cores' pipe %s sets the pace: it is busy %.0f%% of the time.", core, name,
                 100 * load->busy);
    else if (load->most_busy >= LIMITING_SHARE)
        CONCLUDE(found, "imbalance",
                 "The work is spread unevenly: the pipe %s is busy %.0f%% of the time on one %s "
                 "core, but %.0f%% on average.",
                 name, 100 * load->most_busy, core, 100 * load->busy);
    else
        CONCLUDE(found, "waiting",
                 "The pipes wait for each other: the busiest, %s of the %s cores, works only "
                 "%.0f%% of the time.",
                 name, core, 100 * load->busy);
}

void report_summarise(const isotile_simulation *record, struct report_summary *summary) {
    const struct chip *chip = record->chip;
    *summary = (struct report_summary){record, sim_microseconds(record)};
    for (size_t i = 0; i < record->n_cores; i++)
        summary->n_groups += i == 0 || record->cores[i].group != record->cores[i - 1].group;
    /* What misses L2 passes through it as well. */
    double copying_ns = fmax(record->gm_bytes / chip->gm_bytes_per_ns,
                             (record->gm_bytes + record->l2_bytes) / chip->l2_bytes_per_ns);
    summary->bandwidth = share(copying_ns * chip->clock_ghz, record->cycles);
    for (size_t i = 0; i < REPORT_PIPES; i++)
        summary->loads[i] = load_of(record, &report_pipes[i]);
    for (size_t i = 0; i < record->n_buffers; i++) {
        const struct sim_buffer *buffer = &record->buffers[i];
        size_t *used = &summary->used_bytes[buffer->space];
        *used = max_size(*used, buffer->address + buffer->slot_bytes * buffer->n_slots);
    }
    for (size_t i = 0; i < record->n_sites; i++)
        if (record->sites[i].cycles > 0 && !record->sites[i].is_wait)
            rank(summary, &record->sites[i]);
    find_bottleneck(summary);
}
