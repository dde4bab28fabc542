/* Collectives over NCCL, which is found at run time. An all-to-all is a group of sends and
 * receives. The communicator does not block, since joining and the first transfer to a peer would
 * otherwise wait for a lost rank for ever. */
#include "backends/cuda/module/gpu.h"
#include "runtime/backoff.h"
#include "runtime/fabric.h"

#if __has_include(<nccl.h>)
#include <dlfcn.h>
#include <nccl.h>

#define NCCL_FUNCTIONS(X)                                                                          \
    X(ncclGetUniqueId)                                                                             \
    X(ncclCommInitRankConfig)                                                                      \
    X(ncclCommDestroy)                                                                             \
    X(ncclCommAbort)                                                                               \
    X(ncclCommGetAsyncError)                                                                       \
    X(ncclGetErrorString) X(ncclGroupStart) X(ncclGroupEnd) X(ncclSend) X(ncclRecv)

struct nccl {
    struct fabric base;
#define X(name) __typeof__(name) *(name);
    NCCL_FUNCTIONS(X)
#undef X
};

static struct nccl *as_nccl(struct fabric *fabric) {
    return (struct nccl *)fabric;
}

static isotile_status check(struct fabric *fabric, ncclResult_t result, const char *function,
                            isotile_error *err) {
    if (result == ncclSuccess || result == ncclInProgress)
        return ISOTILE_OK;
    return error_set(
        err, ISOTILE_ERR_DEVICE,
        "NCCL's %s failed: %s; each rank needs a GPU of its own, and NCCL_DEBUG=WARN tells more",
        function, as_nccl(fabric)->ncclGetErrorString(result));
}

#define NCCL_CALL(fabric, err, function, ...)                                                      \
    check((fabric), as_nccl(fabric)->function(__VA_ARGS__), #function, (err))

static isotile_status load(struct fabric *fabric, isotile_error *err) {
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_NODELETE);
    bool has_all = library != NULL;
#define X(name) has_all = has_all && (as_nccl(fabric)->name = dlsym(library, #name)) != NULL;
    NCCL_FUNCTIONS(X)
#undef X
    if (has_all)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "ranks on GPUs need NCCL 2.14 or later (%s); install it, or put its folder on "
                     "LD_LIBRARY_PATH",
                     dlerror());
}

static isotile_status make_root(struct fabric *fabric, void *root, isotile_error *err) {
    return NCCL_CALL(fabric, err, ncclGetUniqueId, root);
}

/* Waits until the last call has done its work on the host. */
static isotile_status settle(struct fabric *fabric, const char *work, isotile_error *err) {
    double start = clock_seconds();
    for (;;) {
        ncclResult_t state;
        TRY(NCCL_CALL(fabric, err, ncclCommGetAsyncError, fabric->communicator, &state));
        if (state != ncclInProgress)
            return check(fabric, state, work, err);
        TRY(fabric->job->calls->check(fabric->job, err));
        backoff(clock_seconds() - start);
    }
}

/* NCCL takes its device from the current context. */
static isotile_status join(struct fabric *fabric, const void *root, isotile_error *err) {
    GPU_ENTER(fabric->device);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t communicator;
    TRY(NCCL_CALL(fabric, err, ncclCommInitRankConfig, &communicator, (int)fabric->base.n_ranks,
                  *(const ncclUniqueId *)root, (int)fabric->base.rank, &config));
    fabric->communicator = communicator;
    return settle(fabric, "start", err);
}

static isotile_status pair_up(struct fabric *fabric, const char *from, char *to,
                              isotile_error *err) {
    CUstream stream = as_gpu_stream(fabric->stream)->handle;
    for (size_t rank = 0; rank < fabric->base.n_ranks; rank++) {
        if (fabric->sent_counts[rank])
            TRY(NCCL_CALL(fabric, err, ncclSend, from + fabric->sent_offsets[rank],
                          fabric->sent_counts[rank], ncclUint8, (int)rank, fabric->communicator,
                          stream));
        if (fabric->received_counts[rank])
            TRY(NCCL_CALL(fabric, err, ncclRecv, to + fabric->received_offsets[rank],
                          fabric->received_counts[rank], ncclUint8, (int)rank, fabric->communicator,
                          stream));
    }
    return ISOTILE_OK;
}

static isotile_status exchange(struct fabric *fabric, const void *from, void *to,
                               isotile_error *err) {
    GPU_ENTER(fabric->device);
    TRY(check(fabric, as_nccl(fabric)->ncclGroupStart(), "ncclGroupStart", err));
    isotile_status status = pair_up(fabric, from, to, err);
    ncclResult_t ending = as_nccl(fabric)->ncclGroupEnd();
    TRY(status);
    TRY(check(fabric, ending, "ncclGroupEnd", err));
    return settle(fabric, "transfer", err);
}

/* A fault of the network leaves the stream busy for ever, and shows only in the communicator. */
static isotile_status query(struct fabric *fabric, bool *is_idle, isotile_error *err) {
    GPU_ENTER(fabric->device);
    const struct driver *driver = driver_of(fabric->stream);
    CUresult result = driver->cuStreamQuery(as_gpu_stream(fabric->stream)->handle);
    ncclResult_t state = ncclSuccess;
    *is_idle = result != CUDA_ERROR_NOT_READY;
    if (*is_idle)
        return driver_check(driver, result, "cuStreamQuery", err);
    if (fabric->communicator)
        TRY(NCCL_CALL(fabric, err, ncclCommGetAsyncError, fabric->communicator, &state));
    return check(fabric, state, "transfer", err);
}

/* Destroying may wait for the other ranks, so a job that has failed aborts. */
static void leave(struct fabric *fabric, bool is_idle) {
    GPU_ENTER(fabric->device);
    bool is_well = is_idle && fabric->job->calls->check(fabric->job, NULL) == ISOTILE_OK;
    (is_well ? as_nccl(fabric)->ncclCommDestroy
             : as_nccl(fabric)->ncclCommAbort)(fabric->communicator);
}

static const struct fabric_vendor vendor = {
    "nccl", sizeof(struct nccl), sizeof(ncclUniqueId), load, make_root, join, exchange, query,
    leave,  .can_abort = true};

#else

static isotile_status load(struct fabric *fabric UNUSED, isotile_error *err) {
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "ranks on GPUs need NCCL, and this isotile was built without nccl.h; install "
                     "NCCL's development files, then build and install isotile again");
}

static const struct fabric_vendor vendor = {"nccl", sizeof(struct fabric), 0, load};

#endif

isotile_status nccl_open(struct device *device, struct collectives *job,
                         struct collectives **collectives, isotile_error *err) {
    return fabric_open(&vendor, device, job, collectives, err);
}
