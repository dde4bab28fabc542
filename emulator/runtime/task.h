/* task: one piece of work, with the memory that it touches. It is shared by counting references.
 * No function here needs the lock. Once a task is queued or captured, its operands are read and
 * written only under the lock, and the rest is constant. */
#pragma once

#include "footprint.h"
#include "lock.h"

#include <stdatomic.h>

enum operand_role {
    OPERAND_TENSOR,
    OPERAND_WORKSPACE,
    OPERAND_BYTES /* of a copy or a fill: in any layout, maybe pinned, and written in full */
};

struct operand {
    const char *name;
    const void *address;
    enum operand_role role;
    bool is_written, is_labelled_nz;
    struct block *block; /* where it was last found, which holds while space_epoch is `epoch` */
    uint64_t epoch;
    struct footprint footprint;
};

enum {
    ON_HOST = -1
};

struct task {
    struct chore disposal;
    struct task *next; /* in a queue */
    _Atomic size_t n_references;
    const char *call;
    aclError (*run)(void *payload);
    void (*release)(void *payload); /* or NULL */
    void *payload;
    void *scribbled; /* what to overwrite before each run */
    size_t n_scribbled_bytes;
    int device;       /* where it runs, or ON_HOST */
    bool is_awaited;  /* by other ranks, so it must not be held back */
    bool is_captured; /* only for messages */
    size_t n_operands;
    struct operand operands[];
};

/* A task with room for operands and for a payload, none of them set. NULL without memory. */
struct task *task_create(const char *call, aclError (*run)(void *payload), size_t max_operands,
                         size_t n_payload_bytes);

/* The next operand, whose footprint is for the caller to set. */
struct operand *task_add_operand(struct task *task, const char *name, const void *address,
                                 enum operand_role role, bool is_written);

struct task *task_retain(struct task *task);
void task_release(struct task *task);

/* A failure becomes a fault of the calling thread's stream. */
void task_run(const struct task *task);
