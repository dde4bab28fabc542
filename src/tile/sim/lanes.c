/* The pipes' queues. A pipe takes one entry after the other. What the scalar unit knew when it
 * issued an entry holds for that entry, and it waits for those of its own pipe. */
#include "tile/sim/machine.h"

static void release(struct machine *m, struct snapshot *snapshot) {
    if (snapshot && --snapshot->n_holders == 0) {
        snapshot->next_free = m->free_snapshots;
        m->free_snapshots = snapshot;
    }
}

static void note_news(struct machine *m, struct core *core) {
    release(m, core->snapshot);
    core->snapshot = NULL;
    core->version++;
}

static struct snapshot *take_snapshot(struct machine *m, struct core *core) {
    size_t n_bytes = m->n_clocks * sizeof(uint32_t);
    if (!core->snapshot) {
        struct snapshot *fresh =
            m->free_snapshots ? m->free_snapshots : sim_allocate(m, 1, sizeof *fresh + n_bytes);
        m->free_snapshots = fresh->next_free;
        fresh->n_holders = 1;
        memcpy(fresh->clock, core->lanes[PIPE_S].clock, n_bytes);
        core->snapshot = fresh;
    }
    core->snapshot->n_holders++;
    return core->snapshot;
}

static void make_queue(struct machine *m, struct lane *lane) {
    size_t depth = lane->pipe == PIPE_S ? 1 : QUEUE_DEPTH, width = m->prepared->most_captures;
    int64_t *captured = SIM_NEW(m, int64_t, depth * width);
    lane->queue = SIM_NEW(m, struct entry, depth);
    for (size_t i = 0; i < depth; i++)
        lane->queue[i].captured = captured + i * width;
}

bool sim_enqueue(struct machine *m, struct core *core, const struct sim_op *own) {
    struct lane *lane = &core->lanes[own->pipe];
    if (lane->n_entries == QUEUE_DEPTH)
        return false;
    if (!lane->queue)
        make_queue(m, lane);
    struct entry *entry = &lane->queue[(lane->head + lane->n_entries++) % QUEUE_DEPTH];
    bool has_news = lane->seen_version != core->version && own->pipe != PIPE_S;
    *entry =
        (struct entry){own, has_news ? take_snapshot(m, core) : NULL, core->time, entry->captured};
    lane->seen_version = core->version;
    for (size_t i = 0; i < own->n_captures; i++)
        entry->captured[i] = core->values[own->captures[i]->id];
    if (pipe_is_flag(own->op))
        entry->captured[0] = sim_flag_id(m, core, own->op);
    if (own->op->opcode == TILE_WAIT_FLAG) {
        struct flag_state *flags[CHIP_VECTOR_CORES];
        for (size_t n = sim_find_flags(core, own->op, entry->captured[0], flags); n-- > 0;)
            flags[n]->surplus--;
    }
    if (lane->n_entries == 1)
        sim_schedule(m, lane, core->time);
    return true;
}

bool sim_drain(struct machine *m, struct core *core) {
    for (size_t pipe = PIPE_S; pipe < TILE_PIPE_COUNT; pipe++)
        if (core->lanes[pipe].n_entries)
            return false;
    for (size_t pipe = PIPE_S; pipe < TILE_PIPE_COUNT; pipe++)
        if (core->lanes[pipe].clock)
            clock_follow(m, core->lanes[PIPE_S].clock, &core->lanes[pipe]);
    note_news(m, core);
    return true;
}

static void account(struct machine *m, const struct lane *lane, const struct sim_op *own) {
    struct sim_pipe_totals *totals = &m->record->cores[lane->core->index].pipes[lane->pipe];
    double cycles = m->now - lane->since;
    *(own->op->pipe ? &totals->busy_cycles : &totals->waiting_cycles) += cycles;
    totals->n_instructions += own->op->pipe != PIPE_NONE;
    m->record->sites[own->site].cycles += cycles;
    if (cycles > 0)
        sim_draw_span(m, lane, own);
}

void sim_account_unfinished(struct machine *m, struct core *core) {
    for (const struct lane *lane = core->lanes; lane < core->lanes + TILE_PIPE_COUNT; lane++)
        if (lane->is_working || lane->is_waiting)
            account(m, lane, lane->queue[lane->head].own);
}

void sim_begin_at_once(struct machine *m, struct core *core, const struct sim_op *own) {
    m->own = own;
    m->lane = &core->lanes[PIPE_S];
    m->lane->count++;
}

void sim_end_at_once(struct machine *m, struct core *core, const struct sim_op *own,
                     double cycles) {
    struct lane *lane = &core->lanes[PIPE_S];
    struct sim_pipe_totals *totals = &m->record->cores[core->index].pipes[PIPE_S];
    if (own->holds_lane) {
        *clock_entry(m, lane->clock, lane) = lane->count;
        note_news(m, core);
    }
    core->time += cycles;
    totals->busy_cycles += cycles;
    totals->n_instructions++;
    m->record->sites[own->site].cycles += cycles;
    m->record->sites[own->site].n_runs++;
}

static void retire(struct machine *m, struct lane *lane) {
    const struct sim_op *own = lane->queue[lane->head].own;
    bool has_room_again = lane->n_entries-- == QUEUE_DEPTH;
    if (own->holds_lane)
        *clock_entry(m, lane->clock, lane) = lane->count;
    if (lane->pipe == PIPE_S)
        note_news(m, lane->core);
    else
        lane->head = (lane->head + 1) % QUEUE_DEPTH;
    m->record->sites[own->site].n_runs++;
    if (has_room_again || !lane->n_entries)
        sim_schedule(m, &lane->core->lanes[PIPE_NONE], m->now);
}

/* False if the entry takes time, or must wait. */
static bool begin(struct machine *m, struct lane *lane, struct entry *entry) {
    const struct tile_op *op = entry->own->op;
    if (entry->snapshot)
        clock_join(m, lane->clock, entry->snapshot->clock);
    release(m, entry->snapshot);
    entry->snapshot = NULL;
    lane->since = lane->is_waiting ? lane->since : m->now;
    if (op->pipe) {
        lane->is_working = true;
        lane->count++;
        sim_schedule(m, lane, m->now + sim_perform(m, lane, entry));
        return false;
    }
    if (op->opcode == TILE_SET_FLAG)
        sim_set_flag(m, lane, entry);
    lane->is_waiting = op->opcode == TILE_WAIT_FLAG && !sim_try_wait(m, lane, entry);
    if (!lane->is_waiting)
        account(m, lane, entry->own);
    return !lane->is_waiting;
}

void sim_advance(struct machine *m, struct lane *lane) {
    if (lane->is_working) {
        if (traffic_begin(m, lane))
            return;
        lane->is_working = false;
        account(m, lane, lane->queue[lane->head].own);
        if (!lane->is_polling)
            retire(m, lane);
    }
    for (; lane->n_entries; retire(m, lane)) {
        struct entry *entry = &lane->queue[lane->head];
        if (entry->issued > m->now)
            sim_schedule(m, lane, entry->issued);
        if (entry->issued > m->now || !begin(m, lane, entry))
            return;
    }
}
