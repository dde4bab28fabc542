/* The part of system.h that is about threads and their waits. */
#include "base/system.h"

#include "base/clock.h"
#include "base/platform.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>

#if defined(PLATFORM_LINUX)
int system_thread_id(void) {
    return (int)gettid();
}

void system_name_thread(const char *name) {
    pthread_setname_np(pthread_self(), name);
}

/* Here niceness is the thread's own. */
void system_lower_thread_priority(void) {
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 15);
}

void system_init_condition(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool system_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double time) {
    struct timespec deadline = clock_timespec(time);
    return pthread_cond_timedwait(condition, lock, &deadline) == 0;
}

bool system_take_signal(const sigset_t *signals, double seconds) {
    struct timespec time = clock_timespec(seconds);
    return sigtimedwait(signals, NULL, &time) > 0;
}

size_t system_stack_bytes(void) {
    return 0;
}
#else
int system_thread_id(void) {
    static atomic_int n_threads;
    static _Thread_local int id;
    if (!id)
        id = ++n_threads;
    return id;
}

void system_name_thread(const char *name UNUSED) {
#if defined(PLATFORM_DARWIN)
    pthread_setname_np(name);
#endif
}

void system_lower_thread_priority(void) {
#if defined(PLATFORM_DARWIN)
    pthread_set_qos_class_self_np(QOS_CLASS_UTILITY, 0);
#endif
}

void system_init_condition(pthread_cond_t *condition) {
    pthread_cond_init(condition, NULL);
}

/* The wait goes by the wall clock. If that is set forward, it ends as a spurious wake-up. */
bool system_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double time) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct timespec deadline =
        clock_timespec(fmax(0, time - clock_seconds()) + (double)now.tv_nsec * 1e-9);
    deadline.tv_sec += now.tv_sec;
    return pthread_cond_timedwait(condition, lock, &deadline) == 0 || clock_seconds() < time;
}

static bool is_any_pending(const sigset_t *signals) {
    sigset_t pending;
    sigpending(&pending);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(signals, number) == 1 && sigismember(&pending, number) == 1)
            return true;
    return false;
}

bool system_take_signal(const sigset_t *signals, double seconds) {
    for (double end = clock_seconds() + seconds; !is_any_pending(signals);) {
        double left = end - clock_seconds();
        if (left <= 0)
            return false;
        struct timespec nap = clock_timespec(fmin(left, 0.05));
        nanosleep(&nap, NULL);
    }
    return sigwait(signals, &(int){0}) == 0;
}

/* The parsers' limits on nesting count on more than the 512 kB of macOS. */
size_t system_stack_bytes(void) {
    return 8 << 20;
}
#endif

isotile_status system_start_thread(pthread_t *thread, void *(*main)(void *), void *argument,
                                   isotile_error *err) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (system_stack_bytes())
        pthread_attr_setstacksize(&attributes, system_stack_bytes());
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    int failure = pthread_create(thread, &attributes, main, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_attr_destroy(&attributes);
    if (failure)
        return error_set(err, ISOTILE_ERR_MEMORY,
                         "out of memory or threads, so another cannot start (%s); lower --threads",
                         strerror(failure));
    return ISOTILE_OK;
}
