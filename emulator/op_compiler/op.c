#include "op_compiler/op.h"

#include "acl/acl.h"
#include "nnopbase/executor.h"

#include <stdarg.h>
#include <stdio.h>

enum owned_kind {
    OWNED_TENSOR,
    OWNED_LIST,
    OWNED_ARRAY,
    OWNED_SCALAR,
    OWNED_MEMORY
};

struct owned {
    enum owned_kind kind;
    void *handle;
    struct owned *next;
};

void op_refuse(struct op *op, aclError code, const char *format, ...) {
    if (op->error)
        return;
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    op->error = npu_error(code, "parameter", OP_CALL, "%s: %s", op->type, text);
}

static void destroy(enum owned_kind kind, void *handle) {
    if (kind == OWNED_TENSOR)
        aclDestroyTensor(handle);
    else if (kind == OWNED_LIST)
        aclDestroyTensorList(handle);
    else if (kind == OWNED_ARRAY)
        aclDestroyIntArray(handle);
    else if (kind == OWNED_SCALAR)
        aclDestroyScalar(handle);
    else if (handle)
        aclrtFree(handle);
}

static void *own(struct op *op, enum owned_kind kind, void *handle) {
    struct owned *owned = handle ? arena_alloc(&op->arena, sizeof *owned) : NULL;
    if (!owned) {
        destroy(kind, handle);
        op_refuse(op, ACL_ERROR_RT_MEMORY_ALLOCATION, "out of host memory");
        return NULL;
    }
    *owned = (struct owned){kind, handle, op->owned};
    op->owned = owned;
    return handle;
}

static aclTensor *create_view(const struct argument *of, int rank, const int64_t *shape,
                              const int64_t *strides, int64_t offset) {
    const struct description *d = &of->description;
    return aclCreateTensor(shape, (uint64_t)rank, d->type, strides, offset, d->format,
                           &(int64_t){(int64_t)d->n_elements}, 1, of->address);
}

aclTensor *op_view(struct op *op, const struct argument *of, int rank, const int64_t *shape,
                   const int64_t *strides, int64_t offset) {
    return own(op, OWNED_TENSOR, create_view(of, rank, shape, strides, offset));
}

aclTensorList *op_list(struct op *op, const struct argument *items, size_t n_items) {
    const aclTensor **tensors = arena_array(&op->arena, n_items, sizeof *tensors);
    for (size_t i = 0; tensors && i < n_items; i++) {
        const struct description *d = &items[i].description;
        tensors[i] = create_view(&items[i], d->rank, d->shape, NULL, 0);
    }
    aclTensorList *list = tensors ? aclCreateTensorList(tensors, n_items) : NULL;
    for (size_t i = 0; tensors && !list && i < n_items; i++)
        aclDestroyTensor(tensors[i]);
    return own(op, OWNED_LIST, list);
}

aclIntArray *op_array(struct op *op, const int64_t *values, size_t n_values) {
    return own(op, OWNED_ARRAY, aclCreateIntArray(values, n_values));
}

aclScalar *op_scalar(struct op *op, const void *value, aclDataType type) {
    return own(op, OWNED_SCALAR, aclCreateScalar((void *)value, type));
}

void *op_upload(struct op *op, const void *data, size_t n_bytes) {
    void *address = NULL;
    if (op->error || (op->error = aclrtMalloc(&address, n_bytes, ACL_MEM_MALLOC_HUGE_FIRST)) ||
        !own(op, OWNED_MEMORY, address))
        return NULL;
    op->error = aclrtMemcpy(address, n_bytes, data, n_bytes, ACL_MEMCPY_HOST_TO_DEVICE);
    return address;
}

aclError op_finish(struct op *op) {
    bool has_launched = false;
    for (const struct step *step = op->steps; step < op->steps + op->n_steps; step++) {
        if (op->error) {
            aclDestroyAclOpExecutor(step->executor);
            continue;
        }
        npu_executor_waive_workspace(step->executor);
        op->error = step->launch(NULL, 0, step->executor, op->stream);
        has_launched |= !op->error;
    }
    for (const struct owned *owned = op->owned; owned; owned = owned->next) {
        if (owned->kind == OWNED_MEMORY && has_launched) {
            aclError error = aclrtSynchronizeStream(op->stream);
            op->error = op->error ? op->error : error;
        }
        destroy(owned->kind, owned->handle);
    }
    arena_free(&op->arena);
    return op->error;
}
