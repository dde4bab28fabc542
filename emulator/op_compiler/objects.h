/* objects: what lies behind the handles of acl/acl_op.h. One thread at a time may change one. */
#pragma once

#include "acl/acl_op.h"
#include "base/arena.h"
#include "nnopbase/handles.h"
#include "runtime/services.h"

struct description {
    aclDataType type;
    aclFormat format;
    int rank;
    int64_t shape[NPU_MAX_RANK];
    size_t n_elements, size_bytes;
    bool is_on_host;
    void *constant; /* size_bytes of them, or NULL */
};

struct data_buffer {
    void *data;
    size_t size_bytes;
};

/* A bool, an int, a type or a list of ints has `integers`; a string has `text`. */
struct attribute {
    const char *name, *text;
    const int64_t *integers;
    size_t n_integers;
    float real;
    struct attribute *next;
};

struct attributes {
    struct arena arena;
    struct attribute *newest;
};

/* The object, or NULL after reporting the handle. */
void *object_find(enum handle_kind kind, const void *handle, const char *call);

/* Reports a pointer that the host may not follow. NULL passes. */
static inline aclError object_check_host(const void *pointer, const char *name, const char *call) {
    return npu_check_host(ACL_ERROR_INVALID_PARAM, pointer, name, call);
}
