/* Collective communication between ranks, which are threads or processes of one machine.
 *
 * A collective is work on a stream: the call returns at once, and may be captured in a graph.
 * Buffers are device memory and may overlap. Counts and offsets are in elements. All ranks must
 * make the same collectives in the same order. If they do not, or one stays away, the next wait for
 * the stream fails on every rank, as does all later work of that communicator.
 * aclGetRecentErrMsg explains any failure. */
#ifndef ISOTILE_HCCL_H
#define ISOTILE_HCCL_H

#include "acl/acl.h"
#include "hccl/hccl_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One process calls this for each communicator, and lives until every rank has joined. */
ACL_FUNC_VISIBILITY HcclResult HcclGetRootInfo(HcclRootInfo *root_info);

/* Joins with the current device, and waits for the other ranks. */
ACL_FUNC_VISIBILITY HcclResult HcclCommInitRootInfo(uint32_t n_ranks, const HcclRootInfo *root_info,
                                                    uint32_t rank, HcclComm *comm);

/* Makes all ranks in this process. Rank i is on devices[i]. */
ACL_FUNC_VISIBILITY HcclResult HcclCommInitAll(uint32_t n_ranks, int32_t *devices, HcclComm *comms);

/* Queued work still completes, but a graph that uses the communicator can no longer run. */
ACL_FUNC_VISIBILITY HcclResult HcclCommDestroy(HcclComm comm);

ACL_FUNC_VISIBILITY HcclResult HcclGetRankSize(HcclComm comm, uint32_t *n_ranks);
ACL_FUNC_VISIBILITY HcclResult HcclGetRankId(HcclComm comm, uint32_t *rank);

/* HCCL_E_PARA once ranks have disagreed, and HCCL_E_TIMEOUT once one has stayed away. */
ACL_FUNC_VISIBILITY HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult *result);

ACL_FUNC_VISIBILITY HcclResult HcclBarrier(HcclComm comm, aclrtStream stream);

/* Reductions go in rank order, and round to `type` after every step. */
ACL_FUNC_VISIBILITY HcclResult HcclAllReduce(void *send, void *recv, uint64_t count,
                                             HcclDataType type, HcclReduceOp op, HcclComm comm,
                                             aclrtStream stream);

/* Only the root's `recv` is used. */
ACL_FUNC_VISIBILITY HcclResult HcclReduce(void *send, void *recv, uint64_t count, HcclDataType type,
                                          HcclReduceOp op, uint32_t root, HcclComm comm,
                                          aclrtStream stream);

/* `send` holds `recv_count` elements for each rank. */
ACL_FUNC_VISIBILITY HcclResult HcclReduceScatter(void *send, void *recv, uint64_t recv_count,
                                                 HcclDataType type, HcclReduceOp op, HcclComm comm,
                                                 aclrtStream stream);

/* `recv` gets `send_count` elements from each rank. */
ACL_FUNC_VISIBILITY HcclResult HcclAllGather(void *send, void *recv, uint64_t send_count,
                                             HcclDataType type, HcclComm comm, aclrtStream stream);

ACL_FUNC_VISIBILITY HcclResult HcclBroadcast(void *buffer, uint64_t count, HcclDataType type,
                                             uint32_t root, HcclComm comm, aclrtStream stream);

/* The counts are for each rank. The two counts must be equal, and so must the two types. */
ACL_FUNC_VISIBILITY HcclResult HcclAlltoAll(const void *send, uint64_t send_count,
                                            HcclDataType send_type, const void *recv,
                                            uint64_t recv_count, HcclDataType recv_type,
                                            HcclComm comm, aclrtStream stream);

/* Counts and offsets are host arrays of a uint64_t for each rank, which the call copies. */
ACL_FUNC_VISIBILITY HcclResult HcclAlltoAllV(const void *send, const void *send_counts,
                                             const void *send_offsets, HcclDataType send_type,
                                             const void *recv, const void *recv_counts,
                                             const void *recv_offsets, HcclDataType recv_type,
                                             HcclComm comm, aclrtStream stream);

/* A send holds up its stream until the peer receives, however small it is. */
ACL_FUNC_VISIBILITY HcclResult HcclSend(void *send, uint64_t count, HcclDataType type,
                                        uint32_t peer, HcclComm comm, aclrtStream stream);
ACL_FUNC_VISIBILITY HcclResult HcclRecv(void *recv, uint64_t count, HcclDataType type,
                                        uint32_t peer, HcclComm comm, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
