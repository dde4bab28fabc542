/* A core's scalar unit, which follows the control flow and feeds the pipes' queues. It runs ahead
 * of the simulation's time until it needs something of a pipe or of another core. */
#include "tile/sim/machine.h"

static int64_t operand(const struct core *core, const struct tile_op *op, size_t i) {
    return core->values[op->operands[i]->id];
}

static int64_t launch_value(const struct machine *m, const struct core *core, int64_t which) {
    const uint32_t *grid = m->request->args->grid;
    const int64_t first = (int64_t)core->share, rows = first / grid[0];
    const int64_t values[TILE_LAUNCH_VALUE_COUNT] = {
        first % grid[0], rows % grid[1], rows / grid[1],      grid[0], grid[1], grid[2],
        first,           m->n_programs,  (int64_t)m->n_shares};
    return values[which];
}

static const struct tile_op *enter_for(struct core *core, const struct tile_op *loop,
                                       __int128_t counter) {
    if (operand(core, loop, FOR_STEP) <= 0 || counter >= operand(core, loop, FOR_END))
        return loop->next;
    core->values[loop->blocks[0]->arguments[0]->id] = (int64_t)counter;
    return loop->blocks[0]->first;
}

static const struct tile_op *leave_block(struct core *core, const struct tile_op *yield) {
    const struct tile_block *block = yield->parent;
    const struct tile_op *owner = block->owner;
    if (owner->opcode == TILE_FOR)
        return enter_for(core, owner,
                         (__int128_t)core->values[block->arguments[0]->id] +
                             operand(core, owner, FOR_STEP));
    if (owner->opcode == TILE_WHILE && block == owner->blocks[1])
        return owner->blocks[0]->first;
    if (owner->opcode == TILE_WHILE && operand(core, yield, 0))
        return owner->blocks[1]->first;
    return owner->opcode == TILE_CORE ? NULL : owner->next;
}

static bool would_pass(struct machine *m, struct core *core, const struct tile_op *test) {
    struct flag_state *flags[CHIP_VECTOR_CORES];
    size_t n = sim_find_flags(core, test, sim_flag_id(m, core, test), flags);
    return flags[0]->surplus > 0 && flags[n - 1]->surplus > 0;
}

static int64_t compute(struct machine *m, struct core *core, const struct sim_op *own) {
    const struct tile_op *op = own->op;
    int64_t bits[3] = {0};
    switch (op->opcode) {
    case TILE_CONSTANT:
        return op->attributes[0];
    case TILE_LAUNCH:
        return launch_value(m, core, op->attributes[0]);
    case TILE_SUB_CORE:
        return core->kind == 2 && !m->prepared->is_vector_only;
    case TILE_TEST_FLAG:
        return would_pass(m, core, op);
    case TILE_VARIABLE:
    case TILE_GET:
        return operand(core, op, 0);
    default:
        for (size_t i = 0; i < op->n_operands; i++)
            bits[i] = operand(core, op, i);
        return tile_evaluate(&own->evaluation, bits);
    }
}

/* The next operation, which is the same one if that must wait. */
static const struct tile_op *step(struct machine *m, struct core *core, const struct sim_op *own) {
    const struct tile_op *op = own->op;
    if (own->pipe)
        return sim_enqueue(m, core, own) ? op->next : op;
    switch (op->opcode) {
    case TILE_IF:
        return op->blocks[!operand(core, op, 0)]->first;
    case TILE_FOR:
        return enter_for(core, op, operand(core, op, FOR_FIRST));
    case TILE_WHILE:
        return op->blocks[0]->first;
    case TILE_YIELD:
        return leave_block(core, op);
    case TILE_BARRIER:
        return sim_drain(m, core) ? op->next : op;
    case TILE_IDLE:
        op = core->has_news ? op->next : op;
        core->has_news = false;
        return op;
    case TILE_PUT:
        core->values[op->operands[0]->id] = operand(core, op, 1);
        return op->next;
    default:
        if (tile_is_scalar(op->results[0]))
            core->values[op->results[0]->id] =
                tile_wrap(op->results[0]->type.element, (uint64_t)compute(m, core, own));
        return op->next;
    }
}

static bool looks_around(const struct sim_op *own) {
    enum tile_opcode opcode = own->op->opcode;
    return !own->pipe &&
           (opcode == TILE_TEST_FLAG || opcode == TILE_IDLE || opcode == TILE_BARRIER);
}

/* Constants and variables are taken to be in registers. */
static bool is_free(const struct tile_op *op) {
    return op->opcode == TILE_CONSTANT || (op->opcode >= TILE_VARIABLE && op->opcode <= TILE_PUT);
}

void sim_issue(struct machine *m, struct core *core) {
    struct sim_pipe_totals *totals = &m->record->cores[core->index].pipes[PIPE_S];
    core->time = core->time > m->now ? core->time : m->now;
    while (core->next && !core->lanes[PIPE_S].n_entries) {
        const struct tile_op *op = core->next;
        const struct sim_op *own = &m->prepared->ops[op->id];
        if (looks_around(own) && core->time > m->now)
            break;
        sim_spend(m, core, op, 1);
        core->next = step(m, core, own);
        if (core->next == op && op->opcode != TILE_YIELD)
            return;
        core->time += !is_free(op);
        totals->busy_cycles += !is_free(op);
    }
    if (core->time > m->now)
        sim_schedule(m, &core->lanes[PIPE_NONE], core->time);
}
