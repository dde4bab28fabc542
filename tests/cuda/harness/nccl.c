/* A stand-in for libnccl.so.2. A message is a file under TMPDIR, written when the sender's stream
 * gets there. Sends outside a group, which could wait for each other for ever, break a rule. So
 * does going on before a call that was in progress has been seen to end. */
#include "cuda/harness/harness.h"

#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_RANKS = 16
};

/* nccl.h leaves out the `void`. */
ncclResult_t ncclGroupStart(void), ncclGroupEnd(void);

struct ncclComm {
    char prefix[NCCL_UNIQUE_ID_BYTES];
    int rank, n_ranks, n_polls_due;
    size_t n_sent[MOST_RANKS], n_received[MOST_RANKS];
};

struct message {
    char path[2 * NCCL_UNIQUE_ID_BYTES];
    void *data;
    size_t n_bytes;
    CUstream stream;
};

/* A group's receives are queued after all its sends. */
static _Thread_local struct message receives[MOST_RANKS];
static _Thread_local size_t n_receives;
static _Thread_local bool is_in_group;
static _Thread_local ncclComm_t in_group;

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclSuccess ? "no error" : "unhandled cuda error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    const char *folder = getenv("TMPDIR");
    int n = snprintf(uniqueId->internal, sizeof uniqueId->internal, "%s/nccl-%d",
                     folder ? folder : "/tmp", getpid());
    RULE(n < (int)sizeof uniqueId->internal, "TMPDIR is too long");
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
    ENTER;
    RULE(config->blocking == 0, "a communicator that blocks can wait for ever");
    RULE(rank < nranks && nranks <= MOST_RANKS && (*comm = malloc(sizeof **comm)),
         "a communicator cannot be made");
    **comm = (struct ncclComm){.rank = rank, .n_ranks = nranks, .n_polls_due = 2};
    memcpy((*comm)->prefix, commId.internal, sizeof commId.internal);
    return ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    return ncclCommDestroy(comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    comm->n_polls_due -= comm->n_polls_due > 0;
    *asyncError = comm->n_polls_due ? ncclInProgress : ncclSuccess;
    return ncclSuccess;
}

static bool write_message(void *argument) {
    const struct message *message = argument;
    char draft[sizeof message->path + 1];
    snprintf(draft, sizeof draft, "%s~", message->path);
    FILE *file = fopen(draft, "wbx");
    RULE(file && fwrite(message->data, 1, message->n_bytes, file) == message->n_bytes &&
             fclose(file) == 0 && rename(draft, message->path) == 0,
         "%s cannot be written", draft);
    return true;
}

static bool read_message(void *argument) {
    const struct message *message = argument;
    FILE *file = fopen(message->path, "rb");
    if (!file)
        return false;
    RULE(fread(message->data, 1, message->n_bytes, file) == message->n_bytes && fgetc(file) == EOF,
         "a receive has another size than its send");
    fclose(file);
    remove(message->path);
    return true;
}

static struct message message_of(const void *data, size_t count, ncclDataType_t type, int peer,
                                 ncclComm_t comm, CUstream stream, bool is_sent) {
    RULE(is_in_group && type == ncclUint8 && peer >= 0 && peer < comm->n_ranks,
         "a send or a receive is outside a group, or has wrong arguments");
    RULE(comm->n_polls_due == 0, "the communicator's last call is still in progress");
    in_group = comm;
    RULE(is_device_memory(data, count), "NCCL's buffers must be on the device");
    struct message message = {"", (void *)data, count, stream};
    snprintf(message.path, sizeof message.path, "%s-%d-%d-%zu", comm->prefix,
             is_sent ? comm->rank : peer, is_sent ? peer : comm->rank,
             (is_sent ? comm->n_sent : comm->n_received)[peer]++);
    return message;
}

ncclResult_t ncclGroupStart(void) {
    is_in_group = true;
    return ncclSuccess;
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    ENTER;
    struct message message = message_of(sendbuff, count, datatype, peer, comm, stream, true);
    return stream_push(stream, write_message, &message, sizeof message) ? ncclUnhandledCudaError
                                                                        : ncclSuccess;
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    ENTER;
    RULE(n_receives < MOST_RANKS, "a group has too many receives");
    receives[n_receives++] = message_of(recvbuff, count, datatype, peer, comm, stream, false);
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    ENTER;
    for (size_t i = 0; i < n_receives; i++)
        stream_push(receives[i].stream, read_message, &receives[i], sizeof *receives);
    n_receives = 0;
    is_in_group = false;
    if (in_group)
        in_group->n_polls_due = 2;
    in_group = NULL;
    return harness_fault ? ncclUnhandledCudaError : ncclInProgress;
}
