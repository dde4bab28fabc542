/* handles: the opaque pointers that clients hold for descriptors and executors.
 *
 * A handle is a slot's number and its generation, never an address, so one that is stale, of the
 * wrong kind or made up is recognised without touching memory. Any thread may call this. */
#pragma once

#include "runtime/services.h"

enum handle_kind {
    HANDLE_TENSOR = 1,
    HANDLE_SCALAR,
    HANDLE_INT_ARRAY,
    HANDLE_TENSOR_LIST,
    HANDLE_EXECUTOR,
    HANDLE_TENSOR_DESC, /* these three are for aclopCompileAndExecute */
    HANDLE_DATA_BUFFER,
    HANDLE_ATTRIBUTES,
    N_HANDLE_KINDS
};

/* NULL if memory runs out. The caller still owns the object. */
NPU_SERVICE void *npu_handle_create(enum handle_kind kind, void *object);

/* These two return the object, or NULL unless the handle is a live one of that kind. */
NPU_SERVICE void *npu_handle_find(enum handle_kind kind, const void *handle);
NPU_SERVICE void *npu_handle_remove(enum handle_kind kind, const void *handle);
