/* mesh: this rank's messages to and from the others, as a state that is advanced by polling.
 *
 * Parcels travel in pieces, one at a time for each peer and direction, so no count overflows and no
 * heartbeat queues behind much data. Heartbeats go round a ring: each rank watches the one before
 * it, and tells all others if that falls silent or a neighbour's process ends.
 *
 * Once the mesh has failed it never calls MPI again, which is what frees the buffers of a transfer
 * that cannot end. One thread at a time, except for `mesh_check`. */
#pragma once

#include "runtime/collectives.h"

#include <mpi.h>
#include <stdatomic.h>

/* What is left to move of a parcel. */
struct flow {
    char *at;
    size_t n_bytes;
};

/* A rank beside this one in the ring. */
struct neighbour {
    int rank;
    int process; /* from neighbour_open */
    int n_looks; /* that have found it ended */
};

struct mesh {
    int rank, n_ranks;
    char (*hosts)[MPI_MAX_PROCESSOR_NAME];
    MPI_Comm data, control;

    /* First the flows from each rank, then those to each. The requests have one more,
     * for `note`. */
    struct flow *flows;
    MPI_Request *requests;
    MPI_Status *statuses;
    int *finished;
    size_t n_flowing;
    unsigned n_transfers;
    bool is_leaving;

    double timeout_seconds;
    double silent_seconds; /* of the rank before, counting only time in which this one ran */
    double polled_at, beat_at, look_at;
    struct neighbour neighbours[2];
    MPI_Request beat;
    bool has_said_goodbye, has_heard_goodbye;
    isotile_error note; /* the place for the next control message */

    MPI_Request *alarms; /* one to each rank */
    isotile_error failure;
    atomic_bool has_failed;
};

/* ---- mesh.c ---- */

/* All ranks call it, on a zeroed mesh that then stays in place. Free it even if this fails. */
isotile_status mesh_open(struct mesh *mesh, double timeout_seconds, isotile_error *err);
/* For a mesh that has left without failing. */
void mesh_close(struct mesh *mesh);
void mesh_free(struct mesh *mesh);

/* Returns whether anything has moved. */
bool mesh_poll(struct mesh *mesh);

static inline isotile_status mesh_check(const struct mesh *mesh, isotile_error *err) {
    if (!mesh->has_failed)
        return ISOTILE_OK;
    if (err)
        *err = mesh->failure;
    return mesh->failure.status;
}

static inline MPI_Request *mesh_note_request(const struct mesh *mesh) {
    return &mesh->requests[2 * (size_t)mesh->n_ranks];
}

/* ---- flows.c ---- */

/* Starts all parcels but this rank's own. They have arrived when none is flowing. */
void flows_start(struct mesh *mesh, const struct transfer *transfer);
/* The last transfer: an empty piece between all ranks. Any that expects data instead fails. */
void flows_leave(struct mesh *mesh);
void flows_finish_piece(struct mesh *mesh, int index, const MPI_Status *status, int code);

/* ---- watch.c ---- */

/* The mesh must be polled at least this often. */
double watch_period(const struct mesh *mesh);

void watch_start(struct mesh *mesh);
void watch_read_note(struct mesh *mesh, const MPI_Status *status);
void watch_heard_from(struct mesh *mesh, int rank);
void watch_tick(struct mesh *mesh);

/* Fails the job on all ranks, naming this one. Waits a moment for them to hear of it. */
void watch_abandon(struct mesh *mesh, const isotile_error *reason);
/* Abandons the job unless MPI's `code` is success. `peer` is negative if there is none. */
bool watch_accept(struct mesh *mesh, int code, int peer);
