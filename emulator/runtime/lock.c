#include "lock.h"

#include "settings.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_held;
static _Thread_local struct chore *chores;

void lock_take(void) {
    pthread_mutex_lock(&mutex);
    is_held = true;
}

void lock_drop(void) {
    is_held = false;
    pthread_mutex_unlock(&mutex);
    while (chores) {
        struct chore *chore = chores;
        chores = chore->next;
        chore->run(chore);
    }
}

aclError lock_enter(const char *call) {
    const char *problem = settings_get()->problem;
    lock_take();
    if (*problem)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-setting", call, "%s", problem);
    return ACL_SUCCESS;
}

void lock_leave(const aclError *entered UNUSED) {
    lock_drop();
}

void lock_run_outside(struct chore *chore) {
    if (is_held) {
        chore->next = chores;
        chores = chore;
    } else {
        chore->run(chore);
    }
}
