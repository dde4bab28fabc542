/* task_queue: host functions that run one after another, in the background. It is what a stream is
 * made of when the device is the host.
 *
 * The queue's own thread starts on the tasks when they are flushed. A thread that waits for a task
 * that is not flushed runs it itself, so work that is queued and then waited for never
 * changes threads. Any thread may call any function. */
#pragma once

#include "base/error.h"

enum {
    TASK_ARGUMENT_BYTES = 1264
};

struct task_queue;

isotile_status task_queue_create(struct task_queue **queue, isotile_error *err);

/* A queue starts with one reference. The last release finishes its tasks and frees it. */
void task_queue_retain(struct task_queue *queue);
void task_queue_release(struct task_queue *queue);

/* Queues a call of `run` with a copy of the argument. If the queue is full, it waits for room. */
void task_queue_push(struct task_queue *queue, void (*run)(const void *argument),
                     const void *argument, size_t n_bytes);

/* How many tasks were ever pushed: a ticket that is done when they all are. */
uint64_t task_queue_ticket(struct task_queue *queue);

void task_queue_flush(struct task_queue *queue);
bool task_queue_is_done(struct task_queue *queue, uint64_t ticket);
void task_queue_wait(struct task_queue *queue, uint64_t ticket);
