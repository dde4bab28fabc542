/* collectives: moves bytes between the ranks of one job.
 *
 * There is one operation, an all-to-all with a size for each pair of ranks. Gathering, scattering
 * and broadcasting are cases of it, and nothing is ever summed on the way, so no bit depends on the
 * number of ranks. All ranks make the same transfers in the same order, one at a time.
 *
 * A slow rank is waited for without limit, and a silent one only for the job's timeout. After a
 * failure every call fails with the same message. One thread at a time, except for `check`. */
#pragma once

#include "runtime/device.h"

struct collectives {
    const struct collective_calls *calls;
    const char *name;
    size_t rank, n_ranks;
    size_t local_rank; /* among the ranks of this machine */
    size_t n_nodes;    /* machines, if each has an equal run of neighbouring ranks; else 1 */
    size_t n_local_ranks;
};

/* Some bytes of a buffer. */
struct parcel {
    size_t offset, n_bytes;
};

/* Both lists have a parcel for each rank, this one included. Sent parcels may overlap. */
struct transfer {
    const void *from;
    void *to;
    const struct parcel *sent, *received;
};

struct collective_calls {
    /* Waits for the other ranks to get here too, unless the job has failed. */
    void (*destroy)(struct collectives *collectives);

    /* The memory is that of the stream's device, or the host's if the stream is NULL. A transfer
     * comes after the work that is queued before `begin`, runs beside what is queued until `end`,
     * and is complete for all that follows. Its lists and buffers must stay until then. */
    isotile_status (*begin)(struct collectives *collectives, struct stream *stream,
                            const struct transfer *transfer, isotile_error *err);
    isotile_status (*end)(struct collectives *collectives, struct stream *stream,
                          isotile_error *err);

    /* Whether all ranks are still there. It does not wait. */
    isotile_status (*check)(struct collectives *collectives, isotile_error *err);
    /* Fails the job on all ranks, which then give this rank's number and its reason. */
    void (*abandon)(struct collectives *collectives, const isotile_error *reason);
};

static inline isotile_status collectives_transfer(struct collectives *collectives,
                                                  struct stream *stream,
                                                  const struct transfer *transfer,
                                                  isotile_error *err) {
    TRY(collectives->calls->begin(collectives, stream, transfer, err));
    return collectives->calls->end(collectives, stream, err);
}

/* Accepts NULL. */
static inline void collectives_close(struct collectives *collectives) {
    if (collectives)
        collectives->calls->destroy(collectives);
}
