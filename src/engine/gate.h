/* gate: holds new requests back while the engine is paused or its weights are replaced, and deals
 * with those that are in already. */
#pragma once

#include "engine/driver.h"

#include <stdatomic.h>

/* Only the engine's thread writes to it. Zeroed and with its driver, it is open. */
struct gate {
    struct driver *driver;
    atomic_bool is_paused;
    bool is_locked;        /* for an update */
    struct errand *held;   /* the latest first */
    _Atomic size_t n_held; /* requests */
    isotile_error failure; /* if set, what every request gets */
};

/* ---- On the engine's thread ---- */

/* Unless the gate is open, it borrows the errand, and runs it again once it is. */
bool gate_holds(struct gate *gate, struct errand *start);
void gate_forget(struct gate *gate, const struct errand *start);

/* ---- On any other ---- */

/* The public header describes these two. */
void gate_pause(struct gate *gate, isotile_pause_mode mode);
void gate_resume(struct gate *gate);

/* Returns once no request is in, which lasts until it is unlocked. It aborts those that a pause
 * keeps, and waits for any others. One caller at a time. */
void gate_lock(struct gate *gate);
void gate_unlock(struct gate *gate);
