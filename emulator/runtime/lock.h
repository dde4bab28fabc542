/* lock: the one lock over the runtime's state.
 *
 * Each entry point holds it throughout, except while it waits or copies. After that, anything but a
 * stream may be gone, and must be looked up again. A stream's own thread takes it only for a
 * kernel's reach. A module's functions need it unless its header says otherwise. */
#pragma once

#include "finding.h"

void lock_take(void);
void lock_drop(void);

/* Opens an entry point: holds the lock until the function returns, and fails the call if the
 * environment makes no sense or a fork has left the process without the streams' threads. */
#define ENTER(call)                                                                                \
    __attribute__((cleanup(lock_leave))) aclError entered = lock_enter(call);                      \
    if (entered != ACL_SUCCESS)                                                                    \
    return entered

aclError lock_enter(const char *call);
void lock_leave(const aclError *entered);

/* From now on, a forked child cannot use the runtime. */
void lock_note_thread(void);

/* Code of another library, which must not run under the lock. */
struct chore {
    struct chore *next;
    void (*run)(struct chore *chore);
};

/* Runs the chore as soon as the calling thread does not hold the lock, which may be at once. */
void lock_run_outside(struct chore *chore);
