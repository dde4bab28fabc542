#include "base/timer.h"

#include "base/clock.h"
#include "base/system.h"

#include <errno.h>
#include <math.h>

#if defined(PLATFORM_LINUX)
#include <sys/timerfd.h>

bool timer_open(struct timer *timer) {
    timer->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    return timer->fd >= 0;
}

void timer_close(struct timer *timer) {
    close(timer->fd);
}

/* Zero would stop the timer. */
void timer_set(struct timer *timer, double seconds_from_now) {
    struct itimerspec when = {.it_value = clock_timespec(fmax(seconds_from_now, 1e-6))};
    timerfd_settime(timer->fd, 0, &when, NULL);
}

void timer_await(struct timer *timer) {
    while (read(timer->fd, &(uint64_t){0}, sizeof(uint64_t)) < 0 && errno == EINTR)
        continue;
}
#else
bool timer_open(struct timer *timer) {
    pthread_mutex_init(&timer->lock, NULL);
    system_init_condition(&timer->has_moved);
    timer->due = INFINITY;
    return true;
}

void timer_close(struct timer *timer) {
    pthread_cond_destroy(&timer->has_moved);
    pthread_mutex_destroy(&timer->lock);
}

void timer_set(struct timer *timer, double seconds_from_now) {
    pthread_mutex_lock(&timer->lock);
    double due = clock_seconds() + seconds_from_now;
    if (due < timer->due)
        pthread_cond_signal(&timer->has_moved);
    timer->due = due;
    pthread_mutex_unlock(&timer->lock);
}

void timer_await(struct timer *timer) {
    pthread_mutex_lock(&timer->lock);
    for (double now; (now = clock_seconds()) < timer->due;)
        system_wait_until(&timer->has_moved, &timer->lock, fmin(timer->due, now + 3600));
    timer->due = INFINITY;
    pthread_mutex_unlock(&timer->lock);
}
#endif
