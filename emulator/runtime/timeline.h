/* timeline: the trace that ISOTILE_NPU_TRACE asks for, with a track for each thread and so for each
 * stream. Any thread may call it, without the lock. */
#pragma once

/* The start of a span, or zero if there is no trace. */
double timeline_begin(void);

void timeline_end(double start, const char *name);
void timeline_flush(void);
