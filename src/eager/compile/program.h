/* program: a rewritten trace, with a place for each of its allocations. */
#pragma once

#include "eager/compile/trace.h"

enum {
    PROGRAM_REPLAYS = 8
};

/* An offset from one of a run's addresses. Those are the caller's, and last the arena's. */
struct place {
    size_t base, offset;
};

/* A run that was seen, and from the second time its capture. */
struct replay {
    struct eager_stream *stream;
    uint64_t *addresses, last_run;
    struct eager_graph *graph;
};

struct eager_program {
    struct trace *trace;
    struct place *places; /* for each allocation but the first */
    size_t n_addresses, arena_bytes;
    char *text;

    /* Only tasks touch these. */
    struct replay replays[PROGRAM_REPLAYS];
    uint64_t n_runs;
};

void program_free(struct eager_program *program);
