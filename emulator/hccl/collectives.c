/* The collectives: each checks its arguments and says which pieces go where. */
#include "hccl/elements.h"
#include "hccl/launch.h"
#include "runtime/services.h"

#include <inttypes.h>
#include <string.h>

/* Beyond any memory, and small enough that no sum or size in bits overflows. */
#define MAX_COUNT (UINT64_C(1) << 48)

/* HcclAlltoAllV's host arrays. */
struct layout {
    const void *counts, *offsets;
};

static HcclResult check_signature(const struct comm *comm, struct signature s) {
    const struct collective_info *info = &collectives[s.kind];
    const struct board *board = &comm->board;
    if ((unsigned)s.type >= HCCL_DATA_TYPE_RESERVED)
        return REFUSE(HCCL_E_NOT_SUPPORT, info->name, "%d is not an HcclDataType", (int)s.type);
    if ((unsigned)s.op >= HCCL_REDUCE_RESERVED)
        return REFUSE(HCCL_E_NOT_SUPPORT, info->name, "%d is not an HcclReduceOp", (int)s.op);
    if (s.count > MAX_COUNT)
        return REFUSE(HCCL_E_PARA, info->name, "the count %" PRIu64 " is too large", s.count);
    if (s.root >= board->n_ranks)
        return REFUSE(HCCL_E_PARA, info->name, "there is no rank %u among %u", s.root,
                      board->n_ranks);
    if (info->is_pair && s.root == board->rank)
        return REFUSE(HCCL_E_PARA, info->name, "rank %u names itself as the peer", s.root);
    int32_t device; /* without one, the runtime refuses the work */
    if (aclrtGetDevice(&device) == ACL_SUCCESS && device != comm->device) {
        npu_error(ACL_ERROR_RT_STREAM_CONTEXT, "wrong-context", info->name,
                  "rank %u is on device %d, but the current device is %d; call aclrtSetDevice",
                  board->rank, comm->device, device);
        return HCCL_E_PARA;
    }
    return HCCL_SUCCESS;
}

static void lay_out_evenly(struct exchange *exchange, uint32_t rank, uint32_t n_ranks) {
    struct signature s = exchange->signature;
    const struct collective_info *info = &collectives[s.kind];
    struct piece whole = {0, s.count};
    if (info->is_pair) {
        *(s.kind == COLLECTIVE_SEND ? &exchange->sent[1] : &exchange->received[0]) = whole;
        return;
    }
    for (uint32_t other = 0; other < n_ranks; other++) {
        struct piece block = {other * s.count, s.count};
        bool is_broadcast = s.kind == COLLECTIVE_BROADCAST;
        if (!is_broadcast || rank == s.root)
            exchange->sent[other] = info->is_personal ? block : whole;
        if (is_broadcast ? other == s.root && rank != s.root : !info->has_root || rank == s.root)
            exchange->received[other] = info->reduces || is_broadcast ? whole : block;
    }
}

static HcclResult read_layout(struct piece *pieces, struct layout layout, uint32_t n_ranks,
                              bool is_written) {
    const char *call = collectives[COLLECTIVE_ALL_TO_ALL_V].name;
    uint64_t counts[BOARD_MAX_RANKS], offsets[BOARD_MAX_RANKS];
    size_t n_bytes = n_ranks * sizeof(uint64_t);
    if (npu_check_readable(layout.counts, n_bytes, "counts", call) ||
        npu_check_readable(layout.offsets, n_bytes, "offsets", call))
        return HCCL_E_PTR;
    memcpy(counts, layout.counts, n_bytes);
    memcpy(offsets, layout.offsets, n_bytes);
    for (uint32_t i = 0; i < n_ranks; i++) {
        struct piece *piece = &pieces[i];
        *piece = (struct piece){offsets[i], counts[i]};
        if (piece->count == 0)
            continue;
        if (piece->count > MAX_COUNT || piece->offset > MAX_COUNT)
            return REFUSE(HCCL_E_PARA, call, "the count or offset for rank %u is too large", i);
        for (uint32_t j = 0; is_written && j < i; j++)
            if (pieces[j].count && pieces[j].offset < piece->offset + piece->count &&
                piece->offset < pieces[j].offset + pieces[j].count)
                return REFUSE(HCCL_E_PARA, call, "what ranks %u and %u send would overlap in recv",
                              j, i);
    }
    return HCCL_SUCCESS;
}

static HcclResult check_buffers(const struct exchange *exchange) {
    for (size_t i = 0; i < BOARD_MAX_RANKS; i++) {
        bool lacks_send = exchange->sent[i].count && !exchange->send;
        if (lacks_send || (exchange->received[i].count && !exchange->recv))
            return REFUSE(HCCL_E_PTR, collectives[exchange->signature.kind].name,
                          "the %s buffer is NULL", lacks_send ? "send" : "receive");
    }
    return HCCL_SUCCESS;
}

/* `layouts` is NULL, or those of `send` and `recv`. */
static HcclResult start(struct signature signature, const void *send, const void *recv,
                        const struct layout *layouts, HcclComm handle, aclrtStream stream) {
    struct comm *comm = comm_acquire(handle, collectives[signature.kind].name);
    if (!comm)
        return handle ? HCCL_E_PARA : HCCL_E_PTR;
    struct exchange exchange = {signature, send, recv};
    uint32_t n_ranks = comm->board.n_ranks;
    HcclResult result = check_signature(comm, signature);
    if (result == HCCL_SUCCESS && !layouts)
        lay_out_evenly(&exchange, comm->board.rank, n_ranks);
    if (result == HCCL_SUCCESS && layouts)
        result = read_layout(exchange.sent, layouts[0], n_ranks, false);
    if (result == HCCL_SUCCESS && layouts)
        result = read_layout(exchange.received, layouts[1], n_ranks, true);
    if (result == HCCL_SUCCESS)
        result = check_buffers(&exchange);
    if (result == HCCL_SUCCESS)
        return launch_exchange(comm, &exchange, stream);
    comm_release(comm);
    return result;
}

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream) {
    return start((struct signature){COLLECTIVE_BARRIER}, NULL, NULL, NULL, comm, stream);
}

HcclResult HcclAllReduce(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream) {
    struct signature signature = {COLLECTIVE_ALL_REDUCE, type, op, .count = count};
    return start(signature, send, recv, NULL, comm, stream);
}

HcclResult HcclReduce(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream) {
    struct signature signature = {COLLECTIVE_REDUCE, type, op, root, count};
    return start(signature, send, recv, NULL, comm, stream);
}

HcclResult HcclReduceScatter(void *send, void *recv, uint64_t recv_count, HcclDataType type,
                             HcclReduceOp op, HcclComm comm, aclrtStream stream) {
    struct signature signature = {COLLECTIVE_REDUCE_SCATTER, type, op, .count = recv_count};
    return start(signature, send, recv, NULL, comm, stream);
}

HcclResult HcclAllGather(void *send, void *recv, uint64_t send_count, HcclDataType type,
                         HcclComm comm, aclrtStream stream) {
    struct signature signature = {COLLECTIVE_ALL_GATHER, type, .count = send_count};
    return start(signature, send, recv, NULL, comm, stream);
}

HcclResult HcclBroadcast(void *buffer, uint64_t count, HcclDataType type, uint32_t root,
                         HcclComm comm, aclrtStream stream) {
    struct signature signature = {COLLECTIVE_BROADCAST, type, .root = root, .count = count};
    return start(signature, buffer, buffer, NULL, comm, stream);
}

HcclResult HcclAlltoAll(const void *send, uint64_t send_count, HcclDataType send_type,
                        const void *recv, uint64_t recv_count, HcclDataType recv_type,
                        HcclComm comm, aclrtStream stream) {
    if (send_count != recv_count || send_type != recv_type)
        return REFUSE(HCCL_E_PARA, __func__, "the count and type sent differ from those received");
    struct signature signature = {COLLECTIVE_ALL_TO_ALL, send_type, .count = send_count};
    return start(signature, send, recv, NULL, comm, stream);
}

HcclResult HcclAlltoAllV(const void *send, const void *send_counts, const void *send_offsets,
                         HcclDataType send_type, const void *recv, const void *recv_counts,
                         const void *recv_offsets, HcclDataType recv_type, HcclComm comm,
                         aclrtStream stream) {
    if (send_type != recv_type)
        return REFUSE(HCCL_E_PARA, __func__, "the type sent differs from the type received");
    struct layout layouts[] = {{send_counts, send_offsets}, {recv_counts, recv_offsets}};
    struct signature signature = {COLLECTIVE_ALL_TO_ALL_V, send_type};
    return start(signature, send, recv, layouts, comm, stream);
}

HcclResult HcclSend(void *send, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream) {
    struct signature signature = {COLLECTIVE_SEND, type, .root = peer, .count = count};
    return start(signature, send, NULL, NULL, comm, stream);
}

HcclResult HcclRecv(void *recv, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream) {
    struct signature signature = {COLLECTIVE_RECV, type, .root = peer, .count = count};
    return start(signature, NULL, recv, NULL, comm, stream);
}
