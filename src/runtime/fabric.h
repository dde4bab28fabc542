/* fabric: collectives on a device's memory, over its vendor's library.
 *
 * Such libraries wait for a lost rank for minutes or for ever. So the ranks meet on the host before
 * each transfer, which then runs on a stream of its own, and is polled beside the job's health. */
#pragma once

#include "runtime/collectives.h"

/* A vendor's own struct begins with this. */
struct fabric {
    struct collectives base;
    struct collectives *job;
    const struct fabric_vendor *vendor;
    struct device *device;
    void *communicator; /* the vendor's */
    struct stream *stream;
    struct event *ready; /* the caller's work before a transfer */
    void *no_buffer;     /* on the device, for a side of a transfer that has none */
    void *roots;

    /* Each has an entry for each rank. Counts and offsets are in bytes. */
    struct parcel *words, *root_sent, *root_received;
    uint64_t *sent_counts, *sent_offsets, *received_counts, *received_offsets, *announced;
};

/* A root is what rank 0 makes, and all ranks need to find each other. */
struct fabric_vendor {
    const char *name;
    size_t struct_bytes, root_bytes;
    isotile_status (*load)(struct fabric *fabric, isotile_error *err);
    isotile_status (*make_root)(struct fabric *fabric, void *root, isotile_error *err);
    isotile_status (*join)(struct fabric *fabric, const void *root, isotile_error *err);
    /* Queues an all-to-all, by the fabric's counts and offsets, on its stream. */
    isotile_status (*exchange)(struct fabric *fabric, const void *from, void *to,
                               isotile_error *err);
    isotile_status (*query)(struct fabric *fabric, bool *is_idle, isotile_error *err);
    void (*leave)(struct fabric *fabric, bool is_idle);
    bool can_abort; /* leaving ends a transfer that still waits */
};

/* As collectives_open in runtime/device.h. */
isotile_status fabric_open(const struct fabric_vendor *vendor, struct device *device,
                           struct collectives *job, struct collectives **collectives,
                           isotile_error *err);
