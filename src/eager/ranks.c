/* Collectives, which are HCCL's. */
#include "eager/state.h"
#include "hccl/hccl.h"

#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define HCCL_FUNCTIONS(X)                                                                          \
    X(HcclGetRootInfo) X(HcclCommInitRootInfo) X(HcclCommDestroy) X(HcclAllReduce) X(HcclReduce)   \
    X(HcclReduceScatter) X(HcclAllGather) X(HcclBroadcast) X(HcclAlltoAllV) X(HcclSend)            \
    X(HcclRecv) X(HcclBarrier)
/* clang-format on */

_Static_assert(EAGER_ROOT_BYTES == sizeof(HcclRootInfo), "the root is HCCL's");

struct eager_ranks {
#define X(name) __typeof__(name) *(name);
    HCCL_FUNCTIONS(X)
#undef X
    HcclComm comm;
    size_t n_ranks;
};

struct launch {
    const struct eager_ranks *ranks;
    struct eager_collective collective;
    uint64_t splits[];
};

#define HCCL_CALL(function, ...)                                                                   \
    cann_check(&eager_runtime.cann, (aclError)ranks->function(__VA_ARGS__), #function, err)

static isotile_status load(struct eager_stream *stream, struct eager_ranks *ranks,
                           isotile_error *err) {
#define X(name) TRY(cann_find_hccl(&eager_runtime.cann, #name, (void *)&ranks->name, err));
    HCCL_FUNCTIONS(X)
#undef X
    return device_enter(stream->device, err);
}

isotile_status eager_ranks_root(struct eager_stream *stream, void *root, isotile_error *err) {
    struct eager_ranks *ranks = &(struct eager_ranks){0};
    TRY(load(stream, ranks, err));
    return HCCL_CALL(HcclGetRootInfo, root);
}

isotile_status eager_ranks_join(struct eager_stream *stream, const void *root, uint32_t rank,
                                uint32_t n_ranks, struct eager_ranks **out, isotile_error *err) {
    struct eager_ranks *ranks = calloc(1, sizeof *ranks);
    if (!ranks)
        return error_no_memory(err);
    ranks->n_ranks = n_ranks;
    isotile_status status = load(stream, ranks, err);
    if (status == ISOTILE_OK)
        status = HCCL_CALL(HcclCommInitRootInfo, n_ranks, root, rank, &ranks->comm);
    if (status == ISOTILE_OK)
        *out = ranks;
    else
        free(ranks);
    return status;
}

static isotile_status collective_task(const struct task_context *context, void *payload,
                                      isotile_error *err) {
    const struct launch *launch = payload;
    const struct eager_ranks *ranks = launch->ranks;
    const struct eager_collective *c = &launch->collective;
    const uint64_t *splits = launch->splits;
    size_t n = ranks->n_ranks;
    HcclComm comm = ranks->comm;
    aclrtStream on = context->stream->handle;
    switch (c->kind) {
    case EAGER_ALL_REDUCE:
        return HCCL_CALL(HcclAllReduce, c->sent, c->received, c->count, c->type, c->reduction, comm,
                         on);
    case EAGER_REDUCE:
        return HCCL_CALL(HcclReduce, c->sent, c->received, c->count, c->type, c->reduction, c->peer,
                         comm, on);
    case EAGER_REDUCE_SCATTER:
        return HCCL_CALL(HcclReduceScatter, c->sent, c->received, c->count, c->type, c->reduction,
                         comm, on);
    case EAGER_ALL_GATHER:
        return HCCL_CALL(HcclAllGather, c->sent, c->received, c->count, c->type, comm, on);
    case EAGER_BROADCAST:
        return HCCL_CALL(HcclBroadcast, c->received, c->count, c->type, c->peer, comm, on);
    case EAGER_ALL_TO_ALL:
        return HCCL_CALL(HcclAlltoAllV, c->sent, splits, splits + n, c->type, c->received,
                         splits + 2 * n, splits + 3 * n, c->type, comm, on);
    case EAGER_SEND:
        return HCCL_CALL(HcclSend, c->sent, c->count, c->type, c->peer, comm, on);
    case EAGER_RECEIVE:
        return HCCL_CALL(HcclRecv, c->received, c->count, c->type, c->peer, comm, on);
    default:
        return HCCL_CALL(HcclBarrier, comm, on);
    }
}

isotile_status eager_ranks_run(struct eager_stream *stream, struct eager_ranks *ranks,
                               const struct eager_collective *collective, isotile_error *err) {
    TRY(stream_check_live("a collective", err));
    size_t splits_bytes = collective->splits ? 4 * ranks->n_ranks * sizeof(uint64_t) : 0;
    struct launch *launch = malloc(sizeof *launch + splits_bytes);
    if (!launch)
        return error_no_memory(err);
    launch->ranks = ranks;
    launch->collective = *collective;
    if (collective->splits)
        memcpy(launch->splits, collective->splits, splits_bytes);
    return tasks_submit(stream, (struct task){"a collective", collective_task, launch}, err);
}

isotile_status eager_ranks_leave(struct eager_stream *stream, struct eager_ranks *ranks,
                                 isotile_error *err) {
    TRY(eager_check_may_wait(stream, "destroying a process group", err));
    isotile_status status = eager_stream_synchronize(stream, err);
    ranks->HcclCommDestroy(ranks->comm);
    free(ranks);
    return status;
}
