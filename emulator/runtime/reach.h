/* reach: the device memory that a running kernel touches.
 *
 * A kernel computes its addresses, and may load them, so they cannot be checked when it is queued.
 * Each is looked up when it is first touched. For that, a stream's thread takes the lock. */
#pragma once

#include "ranges.h"

/* Zeroed, but for the device. It serves one run of a kernel. */
struct reach {
    int device;
    struct ranges checked;
    const char *rule; /* that the first refused access broke, or NULL */
    char reason[320];
};

/* The simulator's `reach`, whose context is one of these. Call it without the lock. */
void *reach_bytes(void *context, uint64_t address, size_t n_bytes);
