#include "engine/gate.h"

#include <unistd.h>

enum {
    LOOK_MICROSECONDS = 2000 /* between two looks at the requests that are left */
};

/* An errand's argument and result. */
struct order {
    struct gate *gate;
    isotile_pause_mode mode;
    bool is_for_update, must_wait;
};

/* ---- On the engine's thread ---- */

bool gate_holds(struct gate *gate, struct errand *start) {
    if (!gate->is_paused && !gate->is_locked)
        return false;
    start->next = gate->held;
    gate->held = start;
    gate->n_held++;
    return true;
}

void gate_forget(struct gate *gate, const struct errand *start) {
    struct errand **link = &gate->held;
    while (*link != start)
        link = &(*link)->next;
    *link = start->next;
    gate->n_held--;
}

/* In the order of their arrival. If the gate is still shut, it holds them again. */
static void retry_held(struct gate *gate) {
    struct errand *oldest = NULL;
    for (struct errand *errand; (errand = gate->held); oldest = errand) {
        gate->held = errand->next;
        errand->next = oldest;
    }
    gate->n_held = 0;
    for (struct errand *errand; (errand = oldest); errand->run(errand->context))
        oldest = errand->next;
}

static void set_frozen(const struct gate *gate, bool is_frozen) {
    for (size_t i = 0; i < gate->driver->n_pipelines; i++)
        gate->driver->pipelines[i].scheduler.is_frozen = is_frozen;
}

static void abort_all(const struct gate *gate, const char *cause) {
    isotile_error failure;
    error_write(&failure, ISOTILE_ERR_ABORTED, "the request was aborted by %s", cause);
    for (size_t i = 0; i < gate->driver->n_pipelines; i++)
        for (struct sequence *first; (first = gate->driver->pipelines[i].scheduler.first);)
            first->calls->fail(first, &failure);
}

static void pause_engine(void *context) {
    const struct order *order = context;
    order->gate->is_paused = true;
    set_frozen(order->gate, order->mode == ISOTILE_PAUSE_KEEP);
    if (order->mode == ISOTILE_PAUSE_ABORT)
        abort_all(order->gate, "a pause");
}

static void resume_engine(void *context) {
    struct gate *gate = context;
    gate->is_paused = false;
    set_frozen(gate, false);
    retry_held(gate);
}

static void look(void *context) {
    struct order *order = context;
    struct gate *gate = order->gate;
    bool is_frozen = gate->driver->pipelines->scheduler.is_frozen, is_busy = false;
    gate->is_locked |= order->is_for_update;
    if (order->is_for_update && is_frozen)
        abort_all(gate, "an update of the weights");
    for (size_t i = 0; i < gate->driver->n_pipelines; i++) {
        const struct pipeline *pipeline = &gate->driver->pipelines[i];
        is_busy |= pipeline->scheduler.first && !is_frozen;
        for (size_t k = 0; k < RUNNER_STEPS; k++)
            is_busy |= pipeline->flights[k].is_under_way;
    }
    order->must_wait = is_busy && (order->is_for_update || gate->is_paused);
}

static void unlock(void *context) {
    struct gate *gate = context;
    gate->is_locked = false;
    retry_held(gate);
}

/* ---- On any other ---- */

static void wait_for_rest(struct order *order) {
    for (driver_call(order->gate->driver, look, order); order->must_wait;
         driver_call(order->gate->driver, look, order))
        usleep(LOOK_MICROSECONDS);
}

void gate_pause(struct gate *gate, isotile_pause_mode mode) {
    struct order order = {gate, mode};
    driver_call(gate->driver, pause_engine, &order);
    wait_for_rest(&order);
}

void gate_resume(struct gate *gate) {
    driver_call(gate->driver, resume_engine, gate);
}

void gate_lock(struct gate *gate) {
    wait_for_rest(&(struct order){gate, .is_for_update = true});
}

void gate_unlock(struct gate *gate) {
    driver_call(gate->driver, unlock, gate);
}
