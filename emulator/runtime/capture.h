/* capture: the beginning and end of a capture, and what is forbidden in between.
 *
 * A capture binds the thread that began it, in the mode GLOBAL every thread, and in the mode
 * RELAXED none. Its own streams cannot be waited for in any mode. */
#pragma once

#include "graph.h"

/* Fails unless work can still be added to the stream's capture. */
aclError capture_check_valid(const struct stream *stream, const char *call);

/* Has a stream, which joins the capture if need be, wait for a point in it. */
aclError capture_follow(struct stream *stream, struct graph *graph, const struct lane_clock *clock,
                        const char *call);

/* These two fail a call that waits, and invalidate the capture that forbids it. */
aclError capture_forbid_on_thread(const char *call);
aclError capture_forbid_on_stream(const struct stream *stream, const char *call);

/* Warns a call that allocates, maps or frees. */
aclError capture_warn_of_memory(const char *call);
