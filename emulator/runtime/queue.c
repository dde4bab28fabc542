#include "queue.h"

#include "base/clock.h"
#include "base/fpenv.h"
#include "base/system.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_HELD_TASKS = 1 << 16,
    MAX_FAULTS = 16
};

/* A stream's thread bridges the gaps between a client's calls, and a waiter a short task. */
static const double idle_spin_seconds = 200e-6, wait_spin_seconds = 20e-6;

struct queue {
    pthread_mutex_t mutex;
    pthread_cond_t allowed, done;
    struct task *first, **last_link;
    uint64_t n_pushed;
    _Atomic uint64_t n_allowed;
    alignas(CACHE_LINE) _Atomic uint64_t n_done;
    _Atomic uint64_t wake_tick; /* the least that a sleeper waits for */
    char name[32];
    size_t n_faults;
    struct {
        uint64_t tick;
        struct fault fault;
    } faults[MAX_FAULTS];
};

/* Offers the core to others until the counter reaches the tick, or time is up. */
static bool spin_until(const _Atomic uint64_t *counter, uint64_t tick, double seconds) {
    if (*counter >= tick)
        return true;
    for (double deadline = clock_seconds() + seconds; *counter < tick; sched_yield())
        if (clock_seconds() > deadline)
            return false;
    return true;
}

/* Waits until the task with this tick may start. If `batch` is empty, it takes all that
 * is queued. */
static struct task *await_turn(struct queue *queue, uint64_t tick, struct task *batch) {
    if (spin_until(&queue->n_allowed, tick, idle_spin_seconds) && batch)
        return batch;
    pthread_mutex_lock(&queue->mutex);
    while (queue->n_allowed < tick)
        pthread_cond_wait(&queue->allowed, &queue->mutex);
    if (!batch) {
        batch = queue->first;
        queue->first = NULL;
        queue->last_link = &queue->first;
    }
    pthread_mutex_unlock(&queue->mutex);
    return batch;
}

static void keep_fault(struct queue *queue, uint64_t tick, struct fault *fault) {
    pthread_mutex_lock(&queue->mutex);
    if (queue->n_faults < MAX_FAULTS) {
        queue->faults[queue->n_faults].tick = tick;
        queue->faults[queue->n_faults++].fault = *fault;
    }
    pthread_mutex_unlock(&queue->mutex);
    fault->code = ACL_SUCCESS;
}

static void announce_done(struct queue *queue, uint64_t tick) {
    queue->n_done = tick;
    if (queue->wake_tick > tick)
        return;
    pthread_mutex_lock(&queue->mutex);
    queue->wake_tick = UINT64_MAX;
    pthread_mutex_unlock(&queue->mutex);
    pthread_cond_broadcast(&queue->done);
}

static void *queue_main(void *argument) {
    struct queue *queue = argument;
    struct fault fault = {.stream_name = queue->name};
    char thread_name[16];
    snprintf(thread_name, sizeof thread_name, "%.15s", queue->name);
    system_name_thread(thread_name);
    fpenv_enter();
    finding_divert(&fault);
    struct task *batch = NULL;
    for (uint64_t tick = 1;; tick++) {
        struct task *task = await_turn(queue, tick, batch);
        batch = task->next;
        task_run(task);
        task_release(task);
        if (fault.code != ACL_SUCCESS)
            keep_fault(queue, tick, &fault);
        announce_done(queue, tick);
    }
    return NULL;
}

/* The threads outlive a client's dlclose, so their code must too. */
__attribute__((constructor)) static void keep_library_loaded(void) {
    Dl_info self;
    if (dladdr(&idle_spin_seconds, &self))
        dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

struct queue *queue_create(const char *name) {
    struct queue *queue = aligned_alloc(CACHE_LINE, sizeof *queue);
    if (!queue)
        return NULL;
    memset(queue, 0, sizeof *queue);
    pthread_mutex_init(&queue->mutex, NULL);
    pthread_cond_init(&queue->allowed, NULL);
    pthread_cond_init(&queue->done, NULL);
    queue->last_link = &queue->first;
    queue->wake_tick = UINT64_MAX;
    snprintf(queue->name, sizeof queue->name, "%s", name);
    pthread_t thread;
    if (system_start_thread(&thread, queue_main, queue, NULL) != ISOTILE_OK) {
        free(queue);
        return NULL;
    }
    pthread_detach(thread);
    return queue;
}

uint64_t queue_push(struct queue *queue, struct task *task, bool is_held_back) {
    pthread_mutex_lock(&queue->mutex);
    *queue->last_link = task;
    queue->last_link = &task->next;
    uint64_t tick = ++queue->n_pushed;
    bool is_allowed = !is_held_back || tick - queue->n_allowed > MAX_HELD_TASKS;
    if (is_allowed)
        atomic_store_explicit(&queue->n_allowed, tick, memory_order_release);
    pthread_mutex_unlock(&queue->mutex);
    if (is_allowed)
        pthread_cond_signal(&queue->allowed);
    return tick;
}

void queue_allow(struct queue *queue, uint64_t tick) {
    if (queue->n_allowed >= tick)
        return;
    pthread_mutex_lock(&queue->mutex);
    if (queue->n_allowed < tick)
        queue->n_allowed = tick;
    pthread_mutex_unlock(&queue->mutex);
    pthread_cond_signal(&queue->allowed);
}

bool queue_is_done(const struct queue *queue, uint64_t tick) {
    return queue->n_done >= tick;
}

void queue_wait(struct queue *queue, uint64_t tick) {
    queue_allow(queue, tick);
    if (spin_until(&queue->n_done, tick, wait_spin_seconds))
        return;
    pthread_mutex_lock(&queue->mutex);
    for (;;) {
        /* Say what to wake for before looking, as announce_done counts before it looks. */
        if (queue->wake_tick > tick)
            queue->wake_tick = tick;
        if (queue_is_done(queue, tick))
            break;
        pthread_cond_wait(&queue->done, &queue->mutex);
    }
    pthread_mutex_unlock(&queue->mutex);
}

aclError queue_take_fault(struct queue *queue, uint64_t tick) {
    aclError code = ACL_SUCCESS;
    size_t n_taken = 0;
    pthread_mutex_lock(&queue->mutex);
    while (n_taken < queue->n_faults && queue->faults[n_taken].tick <= tick)
        n_taken++;
    if (n_taken) {
        code = queue->faults[0].fault.code;
        finding_set_recent(queue->faults[0].fault.message);
        queue->n_faults -= n_taken;
        memmove(queue->faults, queue->faults + n_taken, queue->n_faults * sizeof *queue->faults);
    }
    pthread_mutex_unlock(&queue->mutex);
    return code;
}
