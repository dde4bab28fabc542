/* trace: a timeline in Chrome's JSON trace format, which ui.perfetto.dev opens. Spans are written
 * as they come, and the format allows a file without its end, so a killed process leaves a usable
 * one. Any thread may add spans. Every function accepts a NULL trace and then does nothing. */
#pragma once

#include "base/error.h"

struct trace;

isotile_status trace_open(const char *path, struct trace **trace, isotile_error *err);
isotile_status trace_flush(struct trace *trace, isotile_error *err);
void trace_close(struct trace *trace);

enum trace_track {
    TRACK_THREAD, /* that of the calling thread */
    TRACK_DEVICE
};

/* Times are those of clock_seconds. `details` is NULL or the members of a JSON object. */
void trace_add(struct trace *trace, enum trace_track track, const char *name, double start,
               double end, const char *details);
