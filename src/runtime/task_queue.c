#include "runtime/task_queue.h"

#include "base/fpenv.h"
#include "base/system.h"

#include <assert.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum {
    CAPACITY = 1024
};

struct task {
    void (*run)(const void *argument);
    alignas(max_align_t) char argument[TASK_ARGUMENT_BYTES];
};

struct task_queue {
    pthread_mutex_t lock;
    pthread_cond_t has_work; /* wakes the queue's thread */
    pthread_cond_t progress; /* wakes waiters */
    pthread_t thread;
    size_t n_references;
    uint64_t n_pushed, n_flushed, n_done;
    uint64_t first_awaited;     /* sleepers are woken only when this ticket is done */
    uint64_t first_slot_ticket; /* moves up whenever the queue is empty, to reuse warm slots */
    bool is_running;            /* some thread is inside task number n_done */
    struct task tasks[CAPACITY];
};

static struct task *slot(struct task_queue *queue, uint64_t ticket) {
    return &queue->tasks[(ticket - queue->first_slot_ticket) % CAPACITY];
}

/* Runs the next task. The caller holds the lock, as in the functions below. */
static void run_next(struct task_queue *queue) {
    const struct task *task = slot(queue, queue->n_done);
    queue->is_running = true;
    pthread_mutex_unlock(&queue->lock);
    fpenv callers = fpenv_enter();
    task->run(task->argument);
    fpenv_leave(callers);
    pthread_mutex_lock(&queue->lock);
    queue->is_running = false;
    if (++queue->n_done >= queue->first_awaited) {
        queue->first_awaited = UINT64_MAX;
        pthread_cond_broadcast(&queue->progress);
    }
}

static void sleep_until(struct task_queue *queue, uint64_t ticket) {
    queue->first_awaited = ticket < queue->first_awaited ? ticket : queue->first_awaited;
    pthread_cond_wait(&queue->progress, &queue->lock);
}

/* Returns once `ticket` is done. Flushed tasks are left to the queue's thread. */
static void advance(struct task_queue *queue, uint64_t ticket) {
    while (queue->n_done < ticket) {
        if (queue->n_done < queue->n_flushed)
            sleep_until(queue, ticket < queue->n_flushed ? ticket : queue->n_flushed);
        else if (queue->is_running)
            sleep_until(queue, queue->n_done + 1);
        else
            run_next(queue);
    }
}

static void *queue_main(void *argument) {
    struct task_queue *queue = argument;
    system_name_thread("device");
    pthread_mutex_lock(&queue->lock);
    while (queue->n_references > 0 || queue->n_done < queue->n_flushed) {
        if (queue->n_done >= queue->n_flushed)
            pthread_cond_wait(&queue->has_work, &queue->lock);
        else if (queue->is_running)
            sleep_until(queue, queue->n_done + 1);
        else
            run_next(queue);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static void queue_free(struct task_queue *queue) {
    pthread_cond_destroy(&queue->progress);
    pthread_cond_destroy(&queue->has_work);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

isotile_status task_queue_create(struct task_queue **out, isotile_error *err) {
    *out = NULL;
    struct task_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return error_no_memory(err);
    queue->n_references = 1;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->has_work, NULL);
    pthread_cond_init(&queue->progress, NULL);
    isotile_status status = system_start_thread(&queue->thread, queue_main, queue, err);
    if (status == ISOTILE_OK)
        *out = queue;
    else
        queue_free(queue);
    return status;
}

void task_queue_retain(struct task_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->n_references++;
    pthread_mutex_unlock(&queue->lock);
}

void task_queue_release(struct task_queue *queue) {
    if (!queue)
        return;
    pthread_mutex_lock(&queue->lock);
    bool is_last = --queue->n_references == 0;
    if (is_last) {
        advance(queue, queue->n_pushed);
        pthread_cond_signal(&queue->has_work);
    }
    pthread_mutex_unlock(&queue->lock);
    if (is_last) {
        pthread_join(queue->thread, NULL);
        queue_free(queue);
    }
}

void task_queue_push(struct task_queue *queue, void (*run)(const void *argument),
                     const void *argument, size_t n_bytes) {
    assert(n_bytes <= TASK_ARGUMENT_BYTES);
    pthread_mutex_lock(&queue->lock);
    while (queue->n_pushed - queue->n_done == CAPACITY)
        advance(queue, queue->n_done + CAPACITY / 4);
    if (queue->n_pushed == queue->n_done)
        queue->first_slot_ticket = queue->n_pushed;
    struct task *task = slot(queue, queue->n_pushed++);
    task->run = run;
    memcpy(task->argument, argument, n_bytes);
    pthread_mutex_unlock(&queue->lock);
}

uint64_t task_queue_ticket(struct task_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    uint64_t ticket = queue->n_pushed;
    pthread_mutex_unlock(&queue->lock);
    return ticket;
}

void task_queue_flush(struct task_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->n_flushed = queue->n_pushed;
    if (queue->n_done < queue->n_flushed)
        pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
}

bool task_queue_is_done(struct task_queue *queue, uint64_t ticket) {
    pthread_mutex_lock(&queue->lock);
    bool is_done = queue->n_done >= ticket;
    pthread_mutex_unlock(&queue->lock);
    return is_done;
}

void task_queue_wait(struct task_queue *queue, uint64_t ticket) {
    pthread_mutex_lock(&queue->lock);
    advance(queue, ticket);
    pthread_mutex_unlock(&queue->lock);
}
