/* permits: a counting semaphore between threads, which macOS lacks in its POSIX form. */
#pragma once

#include "base/platform.h"

#if defined(PLATFORM_LINUX)
#include <semaphore.h>

struct permits {
    sem_t semaphore;
};
#else
#include <pthread.h>

struct permits {
    pthread_mutex_t lock;
    pthread_cond_t has_some;
    unsigned count;
};
#endif

void permits_init(struct permits *permits, unsigned count);
void permits_destroy(struct permits *permits);

/* Waits for one, through any signals. Whoever takes the last to be given may destroy them. */
void permits_take(struct permits *permits);
void permits_give(struct permits *permits);
