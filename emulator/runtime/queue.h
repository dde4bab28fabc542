/* queue: a thread that runs tasks in order. The nth task ever pushed has the tick n.
 *
 * A task that is held back does not start until somebody waits for it or for a later one. A queue
 * lasts as long as the process. Any thread may call it, with or without the runtime's lock. */
#pragma once

#include "task.h"

struct queue;

/* NULL if there is no memory or no thread to be had. */
struct queue *queue_create(const char *name);

/* Takes over the reference, and returns the tick. */
uint64_t queue_push(struct queue *queue, struct task *task, bool is_held_back);

/* Lets the tasks up to a tick start. */
void queue_allow(struct queue *queue, uint64_t tick);

bool queue_is_done(const struct queue *queue, uint64_t tick);
void queue_wait(struct queue *queue, uint64_t tick);

/* Forgets the faults of the tasks up to a tick. If there were any, it returns the first one's code
 * and leaves its message for aclGetRecentErrMsg. */
aclError queue_take_fault(struct queue *queue, uint64_t tick);
