/* Parcels as runs of pieces. A piece's tag tells its transfer and whether more follow, so ranks
 * that are out of step get an error rather than each other's bytes. */
#include "backends/mpi/module/mesh.h"

enum {
    PIECE_BYTES = 2 << 20,
    TAG_LEAVING = 0,
    N_TAGGED_TRANSFERS = 16000 /* MPI promises tags up to 32,767 */
};

static int piece_bytes(const struct flow *flow) {
    return (int)min_size(flow->n_bytes, PIECE_BYTES);
}

static int piece_tag(const struct mesh *mesh, const struct flow *flow) {
    int transfer = (int)(mesh->n_transfers % N_TAGGED_TRANSFERS);
    return mesh->is_leaving ? TAG_LEAVING : 1 + 2 * transfer + (flow->n_bytes > PIECE_BYTES);
}

static void post_piece(struct mesh *mesh, int index) {
    const struct flow *flow = &mesh->flows[index];
    int peer = index % mesh->n_ranks;
    int code = index < mesh->n_ranks
                   ? MPI_Irecv(flow->at, piece_bytes(flow), MPI_BYTE, peer, MPI_ANY_TAG, mesh->data,
                               &mesh->requests[index])
                   : MPI_Isend(flow->at, piece_bytes(flow), MPI_BYTE, peer, piece_tag(mesh, flow),
                               mesh->data, &mesh->requests[index]);
    watch_accept(mesh, code, peer);
}

/* Receives come first, and each rank begins with its neighbour so that no rank gets all at once. */
static void post_all(struct mesh *mesh) {
    for (int first = 0; first <= mesh->n_ranks; first += mesh->n_ranks)
        for (int step = 1; step < mesh->n_ranks && !mesh->has_failed; step++) {
            int index = first + (mesh->rank + step) % mesh->n_ranks;
            if (mesh->flows[index].n_bytes || mesh->is_leaving) {
                mesh->n_flowing++;
                post_piece(mesh, index);
            }
        }
}

static struct flow flow_of(const void *buffer, struct parcel parcel) {
    return (struct flow){parcel.n_bytes ? (char *)buffer + parcel.offset : NULL, parcel.n_bytes};
}

void flows_start(struct mesh *mesh, const struct transfer *transfer) {
    mesh->n_transfers++;
    for (int peer = 0; peer < mesh->n_ranks; peer++) {
        mesh->flows[peer] = flow_of(transfer->to, transfer->received[peer]);
        mesh->flows[mesh->n_ranks + peer] = flow_of(transfer->from, transfer->sent[peer]);
    }
    post_all(mesh);
}

void flows_leave(struct mesh *mesh) {
    mesh->is_leaving = true;
    post_all(mesh);
}

static bool is_as_expected(struct mesh *mesh, int peer, const MPI_Status *status, int code) {
    const struct flow *flow = &mesh->flows[peer];
    int n_bytes = -1;
    if (code == MPI_SUCCESS)
        MPI_Get_count(status, MPI_BYTE, &n_bytes);
    if (n_bytes == piece_bytes(flow) && status->MPI_TAG == piece_tag(mesh, flow))
        return true;
    isotile_error reason;
    if (mesh->is_leaving || status->MPI_TAG == TAG_LEAVING)
        error_write(&reason, ISOTILE_ERR_NETWORK, "rank %d left the job while rank %d went on",
                    mesh->is_leaving ? mesh->rank : peer, mesh->is_leaving ? peer : mesh->rank);
    else
        error_write(&reason, ISOTILE_ERR_INVALID,
                    "rank %d is out of step: it did not send the %zu bytes that were due", peer,
                    flow->n_bytes);
    watch_abandon(mesh, &reason);
    return false;
}

void flows_finish_piece(struct mesh *mesh, int index, const MPI_Status *status, int code) {
    int peer = index % mesh->n_ranks;
    if (code != MPI_ERR_TRUNCATE && !watch_accept(mesh, code, peer))
        return;
    if (index == peer) {
        if (!is_as_expected(mesh, peer, status, code))
            return;
        watch_heard_from(mesh, peer);
    }
    struct flow *flow = &mesh->flows[index];
    flow->n_bytes -= (size_t)piece_bytes(flow);
    if (flow->n_bytes) {
        flow->at += PIECE_BYTES;
        post_piece(mesh, index);
    } else {
        mesh->n_flowing--;
    }
}
