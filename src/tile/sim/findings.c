/* The words of findings, and the faults that belong to no one instruction. */
#include "tile/sim/machine.h"

#include "tile/ir/walk.h"

#include <inttypes.h>

enum {
    MOST_FINDINGS = 16
};

static const char *const core_names[GROUP_CORES] = {"the cube core", "vector core 0",
                                                    "vector core 1"};

void say_core(struct machine *m, const struct core *core) {
    buf_printf(&m->text, "%s of group %zu", core_names[core->kind], core->group->index);
}

void say_place(struct machine *m, const struct tile_op *op) {
    const char *file = op->location.file, *slash = file ? strrchr(file, '/') : NULL;
    if (file)
        buf_printf(&m->text, " at %s:%zu", slash ? slash + 1 : file, op->location.line);
    if (op->text_line && (!file || op->text_line != op->location.line))
        buf_printf(&m->text, " (pipe line %zu)", op->text_line);
}

void say_flag(struct machine *m, const struct tile_op *flag, int64_t id) {
    buf_printf(&m->text, "the flag <%s, %s, %" PRId64 ">",
               tile_pipe_names[flag->attributes[FLAG_FROM]],
               tile_pipe_names[flag->attributes[FLAG_TO]], id);
}

void say_work(struct machine *m, const struct lane *lane, const struct sim_op *own) {
    buf_printf(&m->text, "%s %s", tile_pipe_names[lane->pipe], m->record->sites[own->site].name);
    say_place(m, own->op);
    buf_puts(&m->text, " on ");
    say_core(m, lane->core);
}

void say_address(struct machine *m, uint64_t address) {
    const struct tile_block *body = m->request->program->body;
    const uint64_t *arguments = m->request->args->arguments;
    size_t nearest = SIZE_MAX;
    for (size_t i = 0; i < body->n_arguments; i++)
        if (body->arguments[i]->type.element == TILE_PTR && arguments[i] <= address &&
            (nearest == SIZE_MAX || arguments[i] > arguments[nearest]))
            nearest = i;
    if (nearest == SIZE_MAX)
        buf_printf(&m->text, "the address 0x%" PRIx64, address);
    else if (body->arguments[nearest]->name)
        buf_printf(&m->text, "byte %" PRIu64 " of %s", address - arguments[nearest],
                   body->arguments[nearest]->name);
    else
        buf_printf(&m->text, "byte %" PRIu64 " of parameter %zu", address - arguments[nearest],
                   nearest);
}

void sim_add_finding(struct machine *m, enum sim_fault fault, const struct tile_op *first,
                     const struct tile_op *second) {
    isotile_simulation *record = m->record;
    const struct tile_op *ops[] = {first, second};
    isotile_error line;
    if (m->text.failed)
        sim_stop(m, ISOTILE_ERR_MEMORY);
    error_write(&line, ISOTILE_ERR_FINDING, "%s in kernel %s: %s", sim_fault_names[fault],
                record->kernel_name, m->text.data);
    buf_truncate(&m->text, 0);
    if (!record->findings)
        record->findings = sim_keep(m, MOST_FINDINGS, sizeof *record->findings);
    if (record->n_findings == MOST_FINDINGS)
        return;
    struct sim_finding finding = {fault, sim_keep_text(m, line.message), .time = m->now};
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (ops[i])
            finding.places[finding.n_places++] = sim_place_of(m, ops[i]);
    record->findings[record->n_findings++] = finding;
}

void sim_fault(struct machine *m, enum sim_fault fault, const struct tile_op *first,
               const struct tile_op *second) {
    sim_add_finding(m, fault, first, second);
    sim_stop(m, ISOTILE_ERR_FINDING);
}

void sim_check_buffers(struct machine *m) {
    TILE_EACH_OP (op, m->request->program->body) {
        if (op->opcode != TILE_BUFFER)
            continue;
        enum tile_space space = buffer_space(op);
        size_t address = (size_t)op->attributes[BUFFER_ADDRESS], end = address + buffer_bytes(op);
        size_t capacity = m->record->capacity_bytes[space];
        if (end <= capacity && address % space_alignment(space) == 0)
            continue;
        buf_puts(&m->text, "the buffer");
        say_place(m, op);
        if (end > capacity)
            buf_printf(&m->text, " ends at byte %zu, and %s has %zu on %s%s", end,
                       tile_space_names[space], capacity, m->chip->name,
                       capacity < m->chip->capacity_bytes[space] ? " beside SIMT's cache" : "");
        else
            buf_printf(&m->text, " is at address %zu, and %s needs a multiple of %zu", address,
                       tile_space_names[space], space_alignment(space));
        sim_add_finding(m, end > capacity ? SIM_OVERFLOW : SIM_MISALIGNMENT, op, NULL);
    }
}

static const struct entry *head_of(const struct lane *lane) {
    return &lane->queue[lane->head];
}

/* In the order in which their waits were issued, since the first is the likeliest cause. */
static size_t list_waiters(const struct group *group, const struct lane **waiters) {
    size_t n = 0;
    for (size_t i = 0; i < (size_t)GROUP_CORES * TILE_PIPE_COUNT; i++) {
        const struct lane *lane = &group->cores[i / TILE_PIPE_COUNT].lanes[i % TILE_PIPE_COUNT];
        if (!lane->is_waiting)
            continue;
        size_t at = n++;
        for (; at && head_of(waiters[at - 1])->issued > head_of(lane)->issued; at--)
            waiters[at] = waiters[at - 1];
        waiters[at] = lane;
    }
    return n;
}

void sim_check_deadlock(struct machine *m, struct group *group) {
    const struct tile_op *stuck[GROUP_CORES * TILE_PIPE_COUNT] = {0};
    const struct lane *waiters[GROUP_CORES * TILE_PIPE_COUNT];
    size_t n = 0;
    for (size_t n_waiters = list_waiters(group, waiters); n < n_waiters;) {
        const struct lane *lane = waiters[n];
        const struct entry *wait = head_of(lane);
        buf_printf(&m->text, "%s%s of %s waits for ", n ? "; " : "", tile_pipe_names[lane->pipe],
                   core_names[lane->core->kind]);
        say_flag(m, wait->own->op, wait->captured[0]);
        say_place(m, stuck[n++] = wait->own->op);
    }
    for (struct core *core = group->cores; core < group->cores + GROUP_CORES; core++) {
        if (!core->next || core->next->opcode != TILE_IDLE)
            continue;
        buf_printf(&m->text, "%s%s is idle", n ? "; " : "", core_names[core->kind]);
        say_place(m, stuck[n++] = core->next);
    }
    if (n == 0)
        return;
    buf_printf(&m->text, "; and no pipe of group %zu can move", group->index);
    sim_fault(m, SIM_DEADLOCK, stuck[0], stuck[1]);
}

void sim_spend(struct machine *m, const struct core *core, const struct tile_op *op,
               size_t n_steps) {
    if ((m->n_steps += n_steps) <= m->step_limit)
        return;
    buf_printf(&m->text, "after %" PRIu64 " steps, ", m->step_limit);
    say_core(m, core);
    buf_puts(&m->text, " is still running");
    say_place(m, op);
    buf_puts(&m->text, "; if it does not hang, raise the limit, as with ISOTILE_STEP_LIMIT");
    sim_fault(m, SIM_STEP_LIMIT, op, NULL);
}
