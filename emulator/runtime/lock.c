#include "lock.h"

#include "settings.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_held;
static _Thread_local struct chore *chores;
static bool has_threads, has_lost_threads;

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

static void resume_in_child(void) {
    has_lost_threads = has_threads;
    lock_drop();
}

/* A fork holds the lock, so that the child gets the state between two calls. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock_take, lock_drop, resume_in_child);
}

void lock_note_thread(void) {
    has_threads = true;
}

aclError npu_check_process(const char *call) {
    if (has_lost_threads)
        return finding_error(ACL_ERROR_RT_PARAM_INVALID, "forked-child", call,
                             "this process was forked after the runtime had started its threads, "
                             "and has none of them; use spawn, or fork before the first call");
    return ACL_SUCCESS;
}

aclError lock_enter(const char *call) {
    const char *problem = settings_get()->problem;
    lock_take();
    if (*problem)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-setting", call, "%s", problem);
    return npu_check_process(call);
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
