/* How the ranks learn that the job has failed: heartbeats, and alarms that carry the reason. */
#include "backends/mpi/module/mesh.h"
#include "base/clock.h"
#include "base/neighbour.h"

#include <math.h>

enum {
    TAG_BEAT,
    TAG_GOODBYE, /* the last beat, so that none is on its way when the communicator is freed */
    TAG_ALARM,
    BEATS_PER_TIMEOUT = 10,
    LOOKS_BEFORE_ALARM = 4 /* a rank that ended on hearing an alarm is not the one to blame */
};

static const double ALARM_SECONDS = 0.5, LOOK_SECONDS = 0.05;

double watch_period(const struct mesh *mesh) {
    return fmin(mesh->timeout_seconds / (2 * BEATS_PER_TIMEOUT), LOOK_SECONDS);
}

static int watched_rank(const struct mesh *mesh) {
    return mesh->neighbours[0].rank;
}

static int listen_for_note(struct mesh *mesh) {
    return MPI_Irecv(&mesh->note, sizeof mesh->note, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG,
                     mesh->control, mesh_note_request(mesh));
}

void watch_start(struct mesh *mesh) {
    mesh->polled_at = clock_seconds();
    watch_accept(mesh, listen_for_note(mesh), -1);
}

/* A program that uses MPI itself goes on making progress, which must not write to our buffers. */
static void stop_receiving(struct mesh *mesh) {
    for (int peer = 0; peer < mesh->n_ranks; peer++)
        if (mesh->requests[peer] != MPI_REQUEST_NULL)
            MPI_Cancel(&mesh->requests[peer]);
    if (*mesh_note_request(mesh) != MPI_REQUEST_NULL)
        MPI_Cancel(mesh_note_request(mesh));
}

/* Takes in the alarms of ranks that failed at the same time, which wait for that as we do. */
static bool have_alarms_arrived(struct mesh *mesh, int lost_rank) {
    int is_done = 0;
    MPI_Test(mesh_note_request(mesh), &is_done, MPI_STATUS_IGNORE);
    if (is_done)
        listen_for_note(mesh);
    is_done = 1;
    for (int peer = 0; peer < mesh->n_ranks && is_done; peer++)
        if (peer != lost_rank)
            MPI_Test(&mesh->alarms[peer], &is_done, MPI_STATUS_IGNORE);
    return is_done;
}

/* Spreads `mesh->failure`. A rank that misses it soon misses the heartbeats too. */
static void raise_alarm(struct mesh *mesh, int lost_rank) {
    for (int peer = 0; peer < mesh->n_ranks; peer++)
        if (peer != mesh->rank)
            MPI_Issend(&mesh->failure, sizeof mesh->failure, MPI_BYTE, peer, TAG_ALARM,
                       mesh->control, &mesh->alarms[peer]);
    mesh->has_failed = true;
    double deadline = clock_seconds() + ALARM_SECONDS;
    while (!have_alarms_arrived(mesh, lost_rank) && clock_seconds() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    stop_receiving(mesh);
}

void watch_abandon(struct mesh *mesh, const isotile_error *reason) {
    if (mesh->has_failed)
        return;
    error_write(&mesh->failure, reason->status ? reason->status : ISOTILE_ERR_CANCELLED,
                "rank %d on %s failed: %s", mesh->rank, mesh->hosts[mesh->rank], reason->message);
    raise_alarm(mesh, -1);
}

bool watch_accept(struct mesh *mesh, int code, int peer) {
    if (code == MPI_SUCCESS || mesh->has_failed)
        return !mesh->has_failed;
    char text[MPI_MAX_ERROR_STRING] = "";
    MPI_Error_string(code, text, &(int){0});
    if (peer >= 0 && peer < mesh->n_ranks)
        error_write(&mesh->failure, ISOTILE_ERR_NETWORK,
                    "rank %d on %s cannot be reached from rank %d: %s", peer, mesh->hosts[peer],
                    mesh->rank, text);
    else
        error_write(&mesh->failure, ISOTILE_ERR_NETWORK, "rank %d on %s failed: %s", mesh->rank,
                    mesh->hosts[mesh->rank], text);
    raise_alarm(mesh, peer);
    return false;
}

void watch_heard_from(struct mesh *mesh, int rank) {
    if (rank == watched_rank(mesh)) {
        mesh->silent_seconds = 0;
        mesh->polled_at = clock_seconds();
    }
}

void watch_read_note(struct mesh *mesh, const MPI_Status *status) {
    if (status->MPI_TAG == TAG_ALARM) {
        mesh->failure = mesh->note;
        mesh->has_failed = true;
        stop_receiving(mesh);
        return;
    }
    mesh->has_heard_goodbye |= status->MPI_TAG == TAG_GOODBYE;
    watch_heard_from(mesh, status->MPI_SOURCE);
    watch_accept(mesh, listen_for_note(mesh), -1);
}

static void look_at_neighbours(struct mesh *mesh, double now) {
    if (mesh->is_leaving || now < mesh->look_at)
        return;
    mesh->look_at = now + LOOK_SECONDS;
    for (size_t side = 0; side < 2 && !mesh->has_failed; side++) {
        struct neighbour *other = &mesh->neighbours[side];
        if (!neighbour_has_ended(other->process) || ++other->n_looks < LOOKS_BEFORE_ALARM)
            continue;
        error_write(&mesh->failure, ISOTILE_ERR_NETWORK,
                    "rank %d on %s has died: its process has ended", other->rank,
                    mesh->hosts[other->rank]);
        raise_alarm(mesh, other->rank);
    }
}

static void beat(struct mesh *mesh, double now) {
    bool is_last = mesh->is_leaving && mesh->n_flowing == 0;
    if (!is_last && now < mesh->beat_at)
        return;
    int next = mesh->neighbours[1].rank, is_sent = 0;
    if (!watch_accept(mesh, MPI_Test(&mesh->beat, &is_sent, MPI_STATUS_IGNORE), next) || !is_sent ||
        mesh->has_said_goodbye)
        return;
    int tag = is_last ? TAG_GOODBYE : TAG_BEAT;
    watch_accept(mesh, MPI_Isend(NULL, 0, MPI_BYTE, next, tag, mesh->control, &mesh->beat), next);
    mesh->beat_at = now + mesh->timeout_seconds / BEATS_PER_TIMEOUT;
    mesh->has_said_goodbye = is_last;
}

void watch_tick(struct mesh *mesh) {
    double now = clock_seconds();
    /* A long gap means that this rank was stopped, as all are by Ctrl-Z: no fault of the other. */
    mesh->silent_seconds += fmin(now - mesh->polled_at, mesh->timeout_seconds / 4);
    mesh->polled_at = now;
    if (mesh->silent_seconds < mesh->timeout_seconds) {
        beat(mesh, now);
        look_at_neighbours(mesh, now);
        return;
    }
    int lost = watched_rank(mesh);
    error_write(&mesh->failure, ISOTILE_ERR_NETWORK,
                "rank %d on %s has been silent for %g s: it has died, is stopped, or is cut off "
                "from rank %d",
                lost, mesh->hosts[lost], mesh->timeout_seconds, mesh->rank);
    raise_alarm(mesh, lost);
}
