/* timer: one thread sleeps until a time that others may move, earlier or later. On Linux, moving
 * it does not wake the sleeper. */
#pragma once

#include "base/platform.h"

#include <pthread.h>
#include <stdbool.h>

struct timer {
#if defined(PLATFORM_LINUX)
    int fd;
#else
    pthread_mutex_t lock;
    pthread_cond_t has_moved;
    double due; /* infinite while it is not set */
#endif
};

/* On failure errno is set. */
bool timer_open(struct timer *timer);
void timer_close(struct timer *timer);

/* Replaces the time that was set, even one that has passed unnoticed. */
void timer_set(struct timer *timer, double seconds_from_now);

/* Each time that is set ends one wait. */
void timer_await(struct timer *timer);
