#include "base/permits.h"

#if defined(PLATFORM_LINUX)
void permits_init(struct permits *permits, unsigned count) {
    sem_init(&permits->semaphore, 0, count);
}

void permits_destroy(struct permits *permits) {
    sem_destroy(&permits->semaphore);
}

void permits_take(struct permits *permits) {
    while (sem_wait(&permits->semaphore) != 0)
        continue;
}

void permits_give(struct permits *permits) {
    sem_post(&permits->semaphore);
}
#else
void permits_init(struct permits *permits, unsigned count) {
    pthread_mutex_init(&permits->lock, NULL);
    pthread_cond_init(&permits->has_some, NULL);
    permits->count = count;
}

void permits_destroy(struct permits *permits) {
    pthread_cond_destroy(&permits->has_some);
    pthread_mutex_destroy(&permits->lock);
}

void permits_take(struct permits *permits) {
    pthread_mutex_lock(&permits->lock);
    while (permits->count == 0)
        pthread_cond_wait(&permits->has_some, &permits->lock);
    permits->count--;
    pthread_mutex_unlock(&permits->lock);
}

void permits_give(struct permits *permits) {
    pthread_mutex_lock(&permits->lock);
    permits->count++;
    pthread_cond_signal(&permits->has_some);
    pthread_mutex_unlock(&permits->lock);
}
#endif
