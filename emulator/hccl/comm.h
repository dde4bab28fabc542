/* comm: one rank of a communicator, behind a handle that is never reused.
 * It lives until it has been destroyed and no stream or graph holds work of it. Any thread may call
 * this module. */
#pragma once

#include "hccl/board.h"
#include "hccl/hccl.h"

struct comm {
    struct board board;
    int32_t device;
    atomic_bool is_destroyed;
    /* The rest belongs to comm.c. */
    uintptr_t id;
    size_t n_references;
    struct comm *next;
};

/* A new reference, or NULL after reporting the handle. */
struct comm *comm_acquire(HcclComm handle, const char *call);
void comm_release(struct comm *comm);

/* Reports a bad argument, and gives `result`. */
#define REFUSE(result, call, ...)                                                                  \
    (npu_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call, __VA_ARGS__), (result))
