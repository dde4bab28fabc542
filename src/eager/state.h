/* state: the structs behind eager.h, and what this folder's files call in each other. */
#pragma once

#include "backends/ascend/library.h"
#include "eager/eager.h"
#include "runtime/allocator.h"
#include "runtime/task_queue.h"

#include <pthread.h>
#include <stdatomic.h>

/* What ACLNN asks for. Only tasks touch it. It doubles, and keeps what queued work may
 * still use. */
struct workspace {
    void *blocks[64];
    size_t n_blocks, n_bytes;
};

struct eager_device {
    struct device base; /* as the allocator sees it */
    int index;
    aclrtContext context;
    struct task_queue *queue;
    struct allocator *allocator;
    struct eager_stream *_Atomic streams[EAGER_STREAMS];
    _Atomic bool has_fault;
    _Atomic size_t limit_bytes;

    pthread_mutex_t lock; /* for the rest; no other lock is taken under it */
    isotile_error fault;  /* the first of a task in the background */
    struct eager_tally counts[EAGER_N_COUNTS];
    struct pool_of_graphs *pools;
    struct eager_graph *capture, *retired;
};

struct eager_stream {
    struct stream base;
    struct eager_device *device;
    size_t id;
    aclrtStream handle;
    struct workspace workspace;
    struct eager_graph *_Atomic capture;
    _Atomic uint64_t n_recorded, n_synchronized; /* events */
};

struct pool_of_graphs {
    uint64_t number;
    struct allocator *allocator;
    _Atomic size_t n_users; /* graphs and allocations */
    struct pool_of_graphs *next;
};

/* One per process, and constant once it has started. */
extern struct eager_runtime {
    struct cann cann;
    unsigned flags;
    int n_devices;
} eager_runtime;

#define ACL_CALL(err, ...) CANN_CALL(&eager_runtime.cann, err, __VA_ARGS__)

/* ---- devices.c ---- */

isotile_status device_get(int index, struct eager_device **device, isotile_error *err);
struct eager_device *device_if_open(int index);
void device_count(struct eager_device *device, enum eager_count which, int64_t change);

/* Makes its context current, for a call of ACL that passes no queue. */
isotile_status device_enter(const struct eager_device *device, isotile_error *err);

/* ---- tasks.c ---- */

struct task_context {
    struct eager_stream *stream;
    struct workspace *workspace;
    bool is_captured;
};

typedef isotile_status task_fn(const struct task_context *context, void *payload,
                               isotile_error *err);

/* Queues a task, which gets the payload. Unless that is borrowed, it is freed afterwards, and NULL
 * means that there was no memory for it. Without `err`, failures wait for a later caller. */
struct task {
    const char *name;
    task_fn *run;
    void *payload;
    bool is_borrowed;
};

isotile_status tasks_submit(struct eager_stream *stream, struct task task, isotile_error *err);

/* Returns once ACL has been given all tasks, with the device's context current. */
isotile_status tasks_drain(struct eager_device *device, isotile_error *err);

/* For the next caller that takes an error. */
void tasks_keep_fault(struct eager_device *device, const isotile_error *fault);

isotile_status workspace_reserve(const struct task_context *context, size_t n_bytes, void **memory,
                                 isotile_error *err);
void workspace_free(struct eager_device *device, struct workspace *workspace);

/* ---- streams.c and events.c ---- */

/* Fails while this thread traces. */
isotile_status stream_check_live(const char *what, isotile_error *err);
void events_add_calls(struct device_calls *calls);

/* Lets the next allocations learn of all work that is done, also under EAGER_CHECKED. */
void events_allow_queries(bool are_allowed);

/* ---- memory.c ---- */

const struct device_calls *memory_calls(void);

/* Takes over a list of allocations whose release a capture has put off. */
void memory_release_deferred(struct eager_memory *list);

/* ---- graphs.c ---- */

struct eager_graph {
    struct eager_device *device;
    aclmdlRI handle;
    struct eager_stream *stream; /* of the capture, and then of its replays; NULL if several */
    bool has_run;
    struct pool_of_graphs *pool;  /* NULL for a program's */
    struct workspace *workspaces; /* one for each stream, or NULL likewise */
    struct eager_memory *deferred;
    struct eager_graph *next_retired;
};

/* Destroyed graphs are kept until their replays are known to be done. Take them before a wait for
 * a stream, or with NULL for all streams, and free them after it. */
struct eager_graph *graphs_take_retired(struct eager_device *device,
                                        const struct eager_stream *stream);
void graphs_free(struct eager_graph *list);

/* From within a task. */
isotile_status graphs_replay_now(const struct task_context *context,
                                 const struct eager_graph *graph, isotile_error *err);
