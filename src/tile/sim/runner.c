/* Compiled Ascend C takes the place of a core's scalar unit. It runs on a thread of its own, in
 * turns with the simulation: it collects calls until it needs a value or has no more room, and the
 * simulation then issues those. */
#include "base/permits.h"
#include "tile/sim/machine.h"

#include "base/fpenv.h"

enum {
    CALLS_IN_A_TURN = 256
};

struct isotile_core {
    struct machine *m;
    struct core *core;
    pthread_t thread;
    struct permits may_run, has_paused;
    jmp_buf escape;
    bool has_ended, must_end;
    size_t n_calls, n_issued, n_at_once;
    struct pending_call {
        const struct sim_op *own;
        struct call_work work;
    } calls[CALLS_IN_A_TURN];
};

static void await_turn(isotile_core *runner) {
    permits_take(&runner->may_run);
    if (runner->must_end)
        longjmp(runner->escape, 1);
    runner->m->escape = &runner->escape;
    runner->n_calls = runner->n_issued = runner->n_at_once = 0;
}

static void end_turn(isotile_core *runner) {
    permits_give(&runner->has_paused);
    await_turn(runner);
}

static void run_kernel(isotile_core *runner) {
    const struct machine *m = runner->m;
    await_turn(runner);
    m->request->source->run(
        &(isotile_core_info){sizeof(isotile_core_info), runner, m->request->args,
                             (uintptr_t)m->workspace, (uint32_t)runner->core->share,
                             (uint32_t)sim_count_blocks(m), (uint32_t)runner->core->kind});
}

static void *run_thread(void *context) {
    isotile_core *const runner = context;
    fpenv_enter();
    if (!setjmp(runner->escape))
        run_kernel(runner);
    runner->has_ended = true;
    permits_give(&runner->has_paused);
    return NULL;
}

static void take_work(struct call_work *work, const isotile_call *call) {
    work->run = call->work;
    work->cycles = call->cycles;
    work->flags = call->flags;
    if (call->n_bytes)
        memcpy(work->data, call->data, call->n_bytes);
}

void sim_core_issue(isotile_core *runner, const isotile_call *call) {
    struct machine *m = runner->m;
    if (m->is_in_call)
        sim_refuse_call(m, "a vector function can issue no instruction");
    const struct sim_op *own = sim_find_call(m, runner->core, call);
    sim_spend(m, runner->core, own->op, 1);
    if (own->op->pipe != PIPE_S) {
        runner->calls[runner->n_calls].own = own;
        take_work(&runner->calls[runner->n_calls].work, call);
        if (++runner->n_calls == CALLS_IN_A_TURN)
            end_turn(runner);
        return;
    }
    if (runner->n_calls || ++runner->n_at_once > CALLS_IN_A_TURN)
        end_turn(runner);
    struct call_work *work = &runner->calls[0].work;
    take_work(work, call);
    sim_begin_at_once(m, runner->core, own);
    sim_end_at_once(m, runner->core, own, sim_perform_call(m, work));
}

void *sim_core_reach(isotile_core *runner, isotile_memory memory, uint64_t address, size_t n_bytes,
                     size_t alignment, isotile_access access) {
    return sim_reach_for_call(runner->m, memory, address, n_bytes, alignment, access);
}

void sim_core_refuse(isotile_core *runner, const char *reason) {
    sim_refuse_call(runner->m, reason);
}

static void start_runner(struct machine *m, struct core *core) {
    isotile_core *runner = SIM_NEW(m, isotile_core, 1);
    size_t n_bytes;
    if (!checked_mul(sim_count_blocks(m), m->request->source->workspace_bytes, &n_bytes))
        sim_stop(m, ISOTILE_ERR_MEMORY);
    m->workspace = m->workspace ? m->workspace : SIM_NEW(m, char, n_bytes);
    runner->m = m;
    runner->core = core;
    permits_init(&runner->may_run, 0);
    permits_init(&runner->has_paused, 0);
    if (pthread_create(&runner->thread, NULL, run_thread, runner) != 0)
        sim_stop(m, ISOTILE_ERR_MEMORY);
    core->runner = runner;
}

static void give_turn(struct machine *m, isotile_core *runner) {
    permits_give(&runner->may_run);
    permits_take(&runner->has_paused);
    m->escape = &m->own_escape;
    if (m->status != ISOTILE_OK)
        sim_stop(m, m->status);
}

/* False if it must wait. */
static bool issue(struct machine *m, struct core *core, const struct pending_call *call) {
    if (!call->own->pipe)
        return sim_drain(m, core);
    if (!sim_enqueue(m, core, call->own))
        return false;
    const struct lane *lane = &core->lanes[call->own->pipe];
    if (call->own->op->pipe)
        memcpy(lane->queue[(lane->head + lane->n_entries - 1) % QUEUE_DEPTH].captured, &call->work,
               sizeof call->work);
    return true;
}

void sim_issue_calls(struct machine *m, struct core *core) {
    if (!core->runner)
        start_runner(m, core);
    isotile_core *runner = core->runner;
    core->time = core->time > m->now ? core->time : m->now;
    while (core->next && !core->lanes[PIPE_S].n_entries) {
        if (runner->n_issued < runner->n_calls) {
            if (!issue(m, core, &runner->calls[runner->n_issued]))
                return;
            runner->n_issued++;
            core->time++;
        } else if (runner->has_ended) {
            core->next = NULL;
        } else if (core->time > m->now) {
            break;
        } else {
            give_turn(m, runner);
        }
    }
    if (core->time > m->now)
        sim_schedule(m, &core->lanes[PIPE_NONE], core->time);
}

void sim_end_runners(struct machine *m) {
    for (size_t i = 0; m->groups && i < m->n_groups * GROUP_CORES; i++) {
        isotile_core *runner = m->groups[i / GROUP_CORES].cores[i % GROUP_CORES].runner;
        if (!runner)
            continue;
        runner->must_end = true;
        permits_give(&runner->may_run);
        pthread_join(runner->thread, NULL);
        permits_destroy(&runner->may_run);
        permits_destroy(&runner->has_paused);
    }
}
