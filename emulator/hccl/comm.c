#include "hccl/comm.h"

#include "runtime/services.h"

#include <pthread.h>
#include <stdlib.h>

#define CHECK_HOST(pointer, call) npu_check_host(ACL_ERROR_INVALID_PARAM, pointer, #pointer, call)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct comm *live_comms;
static uintptr_t last_id = 0x48cc0000; /* far from small numbers passed by mistake */

static HcclComm publish(struct comm *comm) {
    pthread_mutex_lock(&mutex);
    uintptr_t id = comm->id = ++last_id;
    comm->next = live_comms;
    live_comms = comm;
    pthread_mutex_unlock(&mutex);
    return (HcclComm)id; /* NOLINT(performance-no-int-to-ptr): never dereferenced */
}

/* Gives a reference: a new one or, when withdrawing the handle, the handle's own. */
static struct comm *look_up(HcclComm handle, bool withdraws, const char *call) {
    if (npu_check_process(call))
        return NULL;
    pthread_mutex_lock(&mutex);
    struct comm **link = &live_comms;
    while (*link && (*link)->id != (uintptr_t)handle)
        link = &(*link)->next;
    struct comm *comm = *link;
    if (comm && withdraws)
        *link = comm->next;
    else if (comm)
        comm->n_references++;
    pthread_mutex_unlock(&mutex);
    if (!comm)
        npu_error(ACL_ERROR_RT_INVALID_HANDLE, "dead-handle", call,
                  "%p is not a communicator, or has been destroyed", handle);
    return comm;
}

struct comm *comm_acquire(HcclComm handle, const char *call) {
    return look_up(handle, false, call);
}

void comm_release(struct comm *comm) {
    pthread_mutex_lock(&mutex);
    bool is_last = --comm->n_references == 0;
    pthread_mutex_unlock(&mutex);
    if (is_last) {
        board_leave(&comm->board);
        free(comm);
    }
}

static HcclResult join(const HcclRootInfo *info, uint32_t rank, uint32_t n_ranks, int32_t device,
                       const char *call, struct comm **joined) {
    struct comm *comm = malloc(sizeof *comm);
    if (!comm)
        return REFUSE(HCCL_E_MEMORY, call, "out of host memory");
    *comm = (struct comm){.device = device, .n_references = 1};
    HcclResult result = board_join(&comm->board, info, rank, n_ranks, device, call);
    if (result == HCCL_SUCCESS)
        *joined = comm;
    else
        free(comm);
    return result;
}

static HcclResult check_size(uint32_t n_ranks, const char *call) {
    if (n_ranks == 0 || n_ranks > BOARD_MAX_RANKS)
        return REFUSE(HCCL_E_PARA, call, "a communicator has 1 to %d ranks, not %u",
                      BOARD_MAX_RANKS, n_ranks);
    return HCCL_SUCCESS;
}

/* Only a warning, because processes may stand for several machines. */
static HcclResult check_devices_differ(const struct board *board, const char *call) {
    for (uint32_t b = 1; b < board->n_ranks; b++)
        for (uint32_t a = 0; a < b; a++)
            if (board_device(board, a) == board_device(board, b))
                return npu_warning(ACL_ERROR_INVALID_PARAM, "shared-device", call,
                                   "ranks %u and %u are both on device %d; give each its own", a, b,
                                   board_device(board, a))
                           ? HCCL_E_PARA
                           : HCCL_SUCCESS;
    return HCCL_SUCCESS;
}

HcclResult HcclGetRootInfo(HcclRootInfo *root_info) {
    if (!root_info)
        return REFUSE(HCCL_E_PTR, __func__, "the root info is NULL");
    if (CHECK_HOST(root_info, __func__))
        return HCCL_E_PTR;
    return board_create(root_info, __func__);
}

HcclResult HcclCommInitRootInfo(uint32_t n_ranks, const HcclRootInfo *root_info, uint32_t rank,
                                HcclComm *handle) {
    if (!root_info || !handle)
        return REFUSE(HCCL_E_PTR, __func__, "the root info or the place for the result is NULL");
    if (npu_check_process(__func__))
        return HCCL_E_PARA;
    if (CHECK_HOST(root_info, __func__) || CHECK_HOST(handle, __func__))
        return HCCL_E_PTR;
    if (check_size(n_ranks, __func__) != HCCL_SUCCESS)
        return HCCL_E_PARA;
    if (rank >= n_ranks)
        return REFUSE(HCCL_E_PARA, __func__, "there is no rank %u among %u", rank, n_ranks);
    int32_t device;
    if (aclrtGetDevice(&device) != ACL_SUCCESS) {
        npu_error(ACL_ERROR_RT_CONTEXT_NULL, "no-context", __func__,
                  "this thread has no device; call aclrtSetDevice first");
        return HCCL_E_PARA;
    }
    struct comm *comm = NULL;
    HcclResult result = join(root_info, rank, n_ranks, device, __func__, &comm);
    if (result != HCCL_SUCCESS)
        return result;
    struct party all = board_sit(&comm->board, (struct signature){COLLECTIVE_INIT});
    if (board_meet(&comm->board, &all)) {
        board_close_door(root_info);
        result = check_devices_differ(&comm->board, __func__);
    } else { /* the door stays open, so that latecomers learn what went wrong */
        board_report(&comm->board, __func__);
        result = board_result(&comm->board);
    }
    if (result == HCCL_SUCCESS)
        *handle = publish(comm);
    else
        comm_release(comm);
    return result;
}

HcclResult HcclCommInitAll(uint32_t n_ranks, int32_t *devices, HcclComm *handles) {
    if (!devices || !handles)
        return REFUSE(HCCL_E_PTR, __func__, "the devices or the place for the results is NULL");
    if (npu_check_process(__func__))
        return HCCL_E_PARA;
    if (CHECK_HOST(devices, __func__) || CHECK_HOST(handles, __func__))
        return HCCL_E_PTR;
    if (check_size(n_ranks, __func__) != HCCL_SUCCESS)
        return HCCL_E_PARA;
    for (uint32_t rank = 0; rank < n_ranks; rank++)
        if (devices[rank] < 0 || (size_t)devices[rank] >= npu_settings()->n_devices)
            return REFUSE(HCCL_E_PARA, __func__,
                          "there is no device %d among %zu; ISOTILE_NPU_COUNT sets their number",
                          devices[rank], npu_settings()->n_devices);
    HcclRootInfo info;
    HcclResult result = board_create(&info, __func__);
    if (result != HCCL_SUCCESS)
        return result;
    struct comm *comms[BOARD_MAX_RANKS] = {0};
    for (uint32_t rank = 0; rank < n_ranks && result == HCCL_SUCCESS; rank++)
        result = join(&info, rank, n_ranks, devices[rank], __func__, &comms[rank]);
    board_close_door(&info);
    if (result == HCCL_SUCCESS && comms[0])
        result = check_devices_differ(&comms[0]->board, __func__);
    for (uint32_t rank = 0; rank < n_ranks && comms[rank]; rank++)
        if (result == HCCL_SUCCESS)
            handles[rank] = publish(comms[rank]);
        else
            comm_release(comms[rank]);
    return result;
}

HcclResult HcclCommDestroy(HcclComm handle) {
    struct comm *comm = look_up(handle, true, __func__);
    if (!comm)
        return handle ? HCCL_E_PARA : HCCL_E_PTR;
    comm->is_destroyed = true;
    comm_release(comm);
    return HCCL_SUCCESS;
}

struct facts {
    uint32_t rank, n_ranks;
    HcclResult failure;
};

static HcclResult get_facts(HcclComm handle, const void *answer, const char *call,
                            struct facts *facts) {
    if (!answer)
        return REFUSE(HCCL_E_PTR, call, "the place for the result is NULL");
    if (CHECK_HOST(answer, call))
        return HCCL_E_PTR;
    struct comm *comm = comm_acquire(handle, call);
    if (!comm)
        return handle ? HCCL_E_PARA : HCCL_E_PTR;
    *facts = (struct facts){comm->board.rank, comm->board.n_ranks, board_result(&comm->board)};
    comm_release(comm);
    return HCCL_SUCCESS;
}

HcclResult HcclGetRankSize(HcclComm handle, uint32_t *n_ranks) {
    struct facts facts;
    HcclResult result = get_facts(handle, n_ranks, __func__, &facts);
    if (result == HCCL_SUCCESS)
        *n_ranks = facts.n_ranks;
    return result;
}

HcclResult HcclGetRankId(HcclComm handle, uint32_t *rank) {
    struct facts facts;
    HcclResult result = get_facts(handle, rank, __func__, &facts);
    if (result == HCCL_SUCCESS)
        *rank = facts.rank;
    return result;
}

HcclResult HcclGetCommAsyncError(HcclComm handle, HcclResult *failure) {
    struct facts facts;
    HcclResult result = get_facts(handle, failure, __func__, &facts);
    if (result == HCCL_SUCCESS)
        *failure = facts.failure;
    return result;
}
