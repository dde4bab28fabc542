/* graph: captured work.
 *
 * Each stream of a capture is a lane, and lane 0 is the one that began it. The lanes' clocks serve
 * only to find races: a replay runs all tasks on one stream, in the order of their capture. A
 * replay holds on to the tasks as they were, so the graph may be updated or destroyed meanwhile. */
#pragma once

#include "stream.h"

#include <pthread.h>

enum {
    MAX_LANES = 32
};

struct lane_clock {
    uint32_t ticks[MAX_LANES];
};

/* The tasks of a graph. It is constant while it has more than one reference. */
struct program {
    _Atomic size_t n_references;
    struct task **tasks;
    size_t n_tasks, capacity;
};

struct graph {
    aclmdlRI handle;
    struct origin origin;
    aclmdlRICaptureStatus status; /* NONE once it can be replayed */
    aclmdlRICaptureMode mode;
    pthread_t thread; /* that began the capture */
    struct program *program;
    struct node {
        size_t lane;
        struct lane_clock clock;
    } * nodes; /* one for each task */
    size_t node_capacity;
    struct lane {
        struct stream *stream;
        struct lane_clock clock;
        bool is_in_group;
        size_t group_start; /* a task's index */
    } lanes[MAX_LANES];
    size_t n_lanes;
    struct link {
        aclrtEvent event;
        bool is_recorded; /* after a replay; if not, it is waited for before one */
    } * links;            /* with work outside the graph */
    size_t n_links, link_capacity;
};

/* The tasks of one lane among those from `start` to before `end`. */
struct group {
    aclrtTaskGrp handle;
    struct graph *graph;
    size_t lane, start, end;
};

/* NULL without memory. */
struct graph *graph_create(void);
void graph_destroy(struct graph *graph, const char *call);

/* These borrow the task, which is located. */
aclError graph_append(struct graph *graph, size_t lane, struct task *task);
aclError graph_check_races(const struct graph *graph, size_t index, const struct task *task,
                           const char *call);

aclError graph_link(struct graph *graph, aclrtEvent event, bool is_recorded, const char *call);

/* Gives the graph a program that no replay shares, so that its tasks can be replaced. */
aclError graph_unshare(struct graph *graph, const char *call);

struct program *program_retain(struct program *program);

/* It needs no lock. */
void program_release(struct program *program);
