/* backoff: how to pause between polls of something that cannot wake a thread. A short wait stays
 * short, even with more threads than cores, and a long one costs almost nothing. */
#pragma once

#include "base/clock.h"

#include <math.h>
#include <sched.h>

/* For when nothing has happened for so long. Oversleeping adds only a small share to a wait. */
static inline double backoff_nap_seconds(double idle_seconds) {
    return fmin(fmax(idle_seconds / 16, 50e-6), 2e-3);
}

/* Spins, then yields, then sleeps. */
static inline void backoff(double idle_seconds) {
    if (idle_seconds > 1e-3) {
        struct timespec nap = clock_timespec(backoff_nap_seconds(idle_seconds));
        nanosleep(&nap, NULL);
    } else if (idle_seconds > 5e-6) {
        sched_yield();
    }
}
