#include "backends/mpi/module/mesh.h"

#include "base/neighbour.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t n_requests(const struct mesh *mesh) {
    return 2 * (size_t)mesh->n_ranks + 1;
}

static isotile_status check_setup(int code, const char *call, isotile_error *err) {
    if (code == MPI_SUCCESS)
        return ISOTILE_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    MPI_Error_string(code, text, &(int){0});
    return error_set(err, ISOTILE_ERR_NETWORK, "cannot join the other ranks: %s failed with %s",
                     call, text);
}
#define SETUP(function, ...) TRY(check_setup(function(__VA_ARGS__), #function, err))

static isotile_status allocate(struct mesh *mesh, isotile_error *err) {
    size_t n_ranks = (size_t)mesh->n_ranks;
    mesh->hosts = calloc(n_ranks, sizeof *mesh->hosts);
    mesh->flows = calloc(2 * n_ranks, sizeof *mesh->flows);
    mesh->requests = calloc(n_requests(mesh), sizeof *mesh->requests);
    mesh->statuses = calloc(n_requests(mesh), sizeof *mesh->statuses);
    mesh->finished = calloc(n_requests(mesh), sizeof *mesh->finished);
    mesh->alarms = calloc(n_ranks, sizeof *mesh->alarms);
    if (!mesh->hosts || !mesh->flows || !mesh->requests || !mesh->statuses || !mesh->finished ||
        !mesh->alarms)
        return error_no_memory(err);
    for (size_t i = 0; i < n_requests(mesh); i++)
        mesh->requests[i] = MPI_REQUEST_NULL;
    for (size_t i = 0; i < n_ranks; i++)
        mesh->alarms[i] = MPI_REQUEST_NULL;
    mesh->beat = MPI_REQUEST_NULL;
    return ISOTILE_OK;
}

static isotile_status meet_neighbours(struct mesh *mesh, isotile_error *err) {
    mesh->neighbours[0].rank = (mesh->rank + mesh->n_ranks - 1) % mesh->n_ranks;
    mesh->neighbours[1].rank = (mesh->rank + 1) % mesh->n_ranks;
    for (size_t side = 0; side < 2; side++) {
        struct neighbour *neighbour = &mesh->neighbours[side];
        struct process_id own = neighbour_own_id(), theirs;
        SETUP(MPI_Sendrecv, &own, sizeof own, MPI_BYTE, mesh->neighbours[!side].rank, 0, &theirs,
              sizeof theirs, MPI_BYTE, neighbour->rank, 0, mesh->data, MPI_STATUS_IGNORE);
        if (strcmp(mesh->hosts[neighbour->rank], mesh->hosts[mesh->rank]) == 0)
            neighbour->process = neighbour_open(theirs);
    }
    return ISOTILE_OK;
}

isotile_status mesh_open(struct mesh *mesh, double timeout_seconds, isotile_error *err) {
    *mesh = (struct mesh){.neighbours = {{.process = -1}, {.process = -1}}};
    SETUP(MPI_Comm_dup, MPI_COMM_WORLD, &mesh->data);
    SETUP(MPI_Comm_set_errhandler, mesh->data, MPI_ERRORS_RETURN);
    SETUP(MPI_Comm_dup, mesh->data, &mesh->control);
    SETUP(MPI_Comm_rank, mesh->data, &mesh->rank);
    SETUP(MPI_Comm_size, mesh->data, &mesh->n_ranks);
    TRY(allocate(mesh, err));
    SETUP(MPI_Get_processor_name, mesh->hosts[mesh->rank], &(int){0});
    SETUP(MPI_Allgather, MPI_IN_PLACE, 0, MPI_CHAR, mesh->hosts, sizeof *mesh->hosts, MPI_CHAR,
          mesh->control);
    TRY(meet_neighbours(mesh, err));
    /* Were they to differ, one rank's heartbeats could be too rare for the next. */
    SETUP(MPI_Allreduce, &timeout_seconds, &mesh->timeout_seconds, 1, MPI_DOUBLE, MPI_MAX,
          mesh->control);
    watch_start(mesh);
    return mesh_check(mesh, err);
}

void mesh_close(struct mesh *mesh) {
    MPI_Cancel(mesh_note_request(mesh));
    MPI_Request_free(mesh_note_request(mesh));
    MPI_Comm_free(&mesh->control);
    MPI_Comm_free(&mesh->data);
}

void mesh_free(struct mesh *mesh) {
    for (size_t side = 0; mesh->hosts && side < 2; side++)
        if (mesh->neighbours[side].process >= 0)
            close(mesh->neighbours[side].process);
    free(mesh->hosts);
    free(mesh->flows);
    free(mesh->requests);
    free(mesh->statuses);
    free(mesh->finished);
    free(mesh->alarms);
}

static bool collect(struct mesh *mesh) {
    int n_finished = 0;
    int code = MPI_Testsome((int)n_requests(mesh), mesh->requests, &n_finished, mesh->finished,
                            mesh->statuses);
    if (code != MPI_ERR_IN_STATUS && !watch_accept(mesh, code, -1))
        return false;
    /* The note is last, and goes first: it may give the reason for a broken piece. */
    for (int i = n_finished; i > 0 && !mesh->has_failed; i--) {
        const MPI_Status *status = &mesh->statuses[i - 1];
        int index = mesh->finished[i - 1], own_code = code ? status->MPI_ERROR : MPI_SUCCESS;
        if (index < 2 * mesh->n_ranks)
            flows_finish_piece(mesh, index, status, own_code);
        else if (watch_accept(mesh, own_code, status->MPI_SOURCE))
            watch_read_note(mesh, status);
    }
    return n_finished > 0;
}

bool mesh_poll(struct mesh *mesh) {
    size_t n_were_flowing = mesh->n_flowing;
    bool has_moved = false;
    /* A test that finds nothing makes progress, of which only the next test tells. */
    for (int n_idle = 0; n_idle < 2 && !mesh->has_failed;) {
        bool has_found = collect(mesh);
        has_moved |= has_found;
        n_idle += !has_found;
        if (has_found && n_were_flowing)
            break;
    }
    if (!mesh->has_failed)
        watch_tick(mesh);
    return has_moved;
}
