/* Flags carry a clock from their set to their wait. */
#include "tile/sim/machine.h"

enum {
    TO_VECTOR,
    TO_CUBE
};

int64_t sim_flag_id(struct machine *m, const struct core *core, const struct tile_op *flag) {
    int64_t id = flag->attributes[FLAG_ID];
    int n_ids = pipe_crosses_cores(flag) ? CHIP_CORE_FLAGS : CHIP_PIPE_FLAGS;
    if (m->request->source)
        n_ids = pipe_crosses_cores(flag) ? CHIP_ALL_CORE_FLAGS : CHIP_ALL_PIPE_FLAGS;
    if (flag->n_operands)
        id += (int64_t)pipe_turn(core->values[flag->operands[0]->id], flag->attributes[FLAG_IDS]);
    if (id < n_ids)
        return id;
    say_flag(m, flag, id);
    buf_printf(&m->text, " does not exist; the ids are 0 to %d", n_ids - 1);
    say_place(m, flag);
    sim_fault(m, SIM_ILLEGAL_INSTRUCTION, flag, NULL);
}

static int64_t far_end(const struct tile_op *flag) {
    return flag->attributes[flag->opcode == TILE_SET_FLAG ? FLAG_TO : FLAG_FROM];
}

size_t sim_find_flags(struct core *core, const struct tile_op *flag, int64_t id,
                      struct flag_state *found[CHIP_VECTOR_CORES]) {
    if (!pipe_crosses_cores(flag)) {
        int64_t pair = flag->attributes[FLAG_FROM] * TILE_PIPE_COUNT + flag->attributes[FLAG_TO];
        found[0] = &core->pipe_flags[pair * CHIP_ALL_PIPE_FLAGS + id];
        return 1;
    }
    size_t way = (flag->opcode == TILE_SET_FLAG) == (core->kind == 0) ? TO_VECTOR : TO_CUBE, n = 0;
    for (size_t vector = 0; vector < CHIP_VECTOR_CORES; vector++)
        if (core->kind
                ? core->kind == 1 + vector
                : far_end(flag) == CORE_VECTOR || far_end(flag) == (int64_t)(CORE_VECTOR0 + vector))
            found[n++] = &core->group->core_flags[way][vector][id];
    return n;
}

static void check_clear(struct machine *m, const struct lane *lane, const struct entry *entry,
                        const struct flag_state *flag) {
    if (!flag->is_set && (!flag->waiter || is_behind(m, lane, flag->waiter, flag->waiters_count)))
        return;
    const struct tile_op *op = entry->own->op, *other = (flag->is_set ? flag->set : flag->wait)->op;
    say_core(m, lane->core);
    buf_puts(&m->text, " sets ");
    say_flag(m, op, entry->captured[0]);
    say_place(m, op);
    buf_puts(&m->text, flag->is_set ? " while it is still set"
                                    : ", and nothing orders that after its last wait");
    buf_puts(&m->text, flag->is_set ? " from the set" : "");
    say_place(m, other);
    buf_puts(&m->text, ", so one of the two sets can be lost");
    sim_fault(m, SIM_DOUBLE_SET, op, other);
}

static void wake(struct machine *m, struct core *core) {
    for (size_t pipe = PIPE_S; pipe < TILE_PIPE_COUNT; pipe++)
        if (core->lanes[pipe].is_waiting)
            sim_schedule(m, &core->lanes[pipe], m->now);
    core->has_news = true;
    if (core->next && core->next->opcode == TILE_IDLE)
        sim_schedule(m, &core->lanes[PIPE_NONE], m->now);
}

void sim_set_flag(struct machine *m, struct lane *lane, const struct entry *entry) {
    const struct tile_op *op = entry->own->op;
    struct core *core = lane->core;
    struct flag_state *flags[CHIP_VECTOR_CORES];
    for (size_t n = sim_find_flags(core, op, entry->captured[0], flags); n-- > 0;) {
        struct flag_state *flag = flags[n];
        if (m->has_values || flag->is_set)
            check_clear(m, lane, entry, flag);
        flag->clock = flag->clock ? flag->clock : SIM_NEW(m, uint32_t, m->n_clocks);
        memset(flag->clock, 0, m->n_clocks * sizeof *flag->clock);
        clock_follow(m, flag->clock, lane);
        flag->is_set = true;
        flag->set = entry->own;
        flag->set_at = sim_point_of(lane, m->now);
        flag->surplus++;
    }
    int64_t end = far_end(op);
    if (end < TILE_PIPE_COUNT && core->lanes[end].is_waiting)
        sim_schedule(m, &core->lanes[end], m->now);
    for (size_t kind = 0; end >= TILE_PIPE_COUNT && kind < GROUP_CORES; kind++)
        if (kind ? end == CORE_VECTOR || end == (int64_t)(CORE_VECTOR0 + kind - 1)
                 : end == CORE_CUBE)
            wake(m, &core->group->cores[kind]);
}

/* Two pipes may wait for one flag from another core, but time must not decide which gets a set. */
static void check_sole_waiter(struct machine *m, const struct lane *lane, const struct entry *entry,
                              const struct flag_state *flag) {
    if (!flag->waiter || flag->waiter == lane ||
        is_behind(m, lane, flag->waiter, flag->waiters_count))
        return;
    const struct tile_op *op = entry->own->op;
    say_work(m, lane, entry->own);
    buf_puts(&m->text, " waits for ");
    say_flag(m, op, entry->captured[0]);
    buf_puts(&m->text, ", and nothing orders that with the ");
    say_work(m, flag->waiter, flag->wait);
    buf_puts(&m->text, ", so either can take the other's set; give each pipe an id of its own");
    sim_fault(m, SIM_RACE, op, flag->wait->op);
}

bool sim_try_wait(struct machine *m, struct lane *lane, const struct entry *entry) {
    struct flag_state *flags[CHIP_VECTOR_CORES];
    size_t n = sim_find_flags(lane->core, entry->own->op, entry->captured[0], flags);
    for (size_t i = 0; i < n; i++)
        if (!flags[i]->is_set)
            return false;
    for (size_t i = 0; i < n && m->has_values; i++)
        check_sole_waiter(m, lane, entry, flags[i]);
    lane->count++;
    for (size_t i = 0; i < n; i++) {
        clock_join(m, lane->clock, flags[i]->clock);
        sim_draw_arrow(m, lane, flags[i]->set_at, entry);
        flags[i]->is_set = false;
        flags[i]->wait = entry->own;
        flags[i]->waiter = lane;
        flags[i]->waiters_count = lane->count;
    }
    return true;
}

static void report_set(struct machine *m, const struct flag_state *flags, size_t n_flags,
                       size_t n_ids, const struct core *core) {
    for (size_t i = 0; i < n_flags; i++) {
        if (!flags[i].is_set)
            continue;
        say_flag(m, flags[i].set->op, (int64_t)(i % n_ids));
        buf_puts(&m->text, " was set");
        say_place(m, flags[i].set->op);
        buf_puts(&m->text, ", and ");
        say_core(m, core);
        buf_puts(&m->text, " never waits for it, so the next kernel would find it set");
        sim_add_finding(m, SIM_FLAG_LEFT_SET, flags[i].set->op, NULL);
    }
}

void sim_check_flags_clear(struct machine *m, struct group *group) {
    for (struct core *core = group->cores; core < group->cores + GROUP_CORES; core++) {
        if (core->pipe_flags)
            report_set(m, core->pipe_flags, PIPE_FLAG_COUNT, CHIP_ALL_PIPE_FLAGS, core);
        for (size_t way = TO_VECTOR; core->kind && way <= TO_CUBE; way++)
            report_set(m, group->core_flags[way][core->kind - 1], CHIP_ALL_CORE_FLAGS,
                       CHIP_ALL_CORE_FLAGS, way == TO_VECTOR ? core : group->cores);
    }
}
