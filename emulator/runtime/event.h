/* event: named points in a stream. */
#pragma once

#include "graph.h"

/* When a stream passed a record. The task that sets it shares it with the event. */
struct stamp {
    _Atomic size_t n_references;
    double seconds;
};

struct event {
    struct origin origin;
    bool is_external; /* a capture records it for the world outside, and not for its own lanes */
    bool can_be_reset;

    /* The latest record is in a stream, or in a capture, or there is none. */
    struct stream *stream;
    struct stamp *stamp;
    aclmdlRI graph;
    struct lane_clock lane_clock;
    struct vclock clock;
};

/* These two are for a stream that is not being captured. */
aclError event_record(struct event *event, struct stream *stream, const char *call);
aclError event_wait(const struct event *event, struct stream *stream, const char *call);
