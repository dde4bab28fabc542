/* tensor: a strided view of device memory. It owns nothing. A zeroed struct is an absent tensor.
 *
 * A weight matrix has the shape [outputs][inputs]. Its strides are unused: it lies in the layout of
 * the device that holds it, which for the scalar definitions is the rows of a model file.
 * A stack of matrices, or of vectors, has their number as a third dimension, and the bytes from one
 * to the next as that dimension's stride. */
#pragma once

#include "base/dtype.h"

enum {
    TENSOR_MAX_DIMS = 4
};

struct tensor {
    void *data;
    enum dtype type;
    uint16_t n_dims;
    bool is_on_host; /* though the device is another */
    size_t shape[TENSOR_MAX_DIMS];
    size_t stride[TENSOR_MAX_DIMS]; /* in elements; that of the last dimension is 1 */
};

static inline struct tensor tensor_matrix(void *data, enum dtype type, size_t n_rows,
                                          size_t n_columns) {
    return (struct tensor){data, type, 2, false, {n_rows, n_columns}, {n_columns, 1}};
}

HOST_DEVICE static inline bool tensor_exists(const struct tensor *tensor) {
    return tensor->n_dims > 0;
}

/* One of a stack, which may be absent. */
static inline struct tensor tensor_of_stack(const struct tensor *stack, size_t index) {
    struct tensor member = *stack;
    if (stack->data)
        member.data = (char *)stack->data + index * stack->stride[2];
    return member;
}

/* Row `index` of the first dimension. Not for weight matrices. */
static inline void *tensor_row(const struct tensor *tensor, size_t index) {
    return (char *)tensor->data + index * tensor->stride[0] * dtype_table[tensor->type].block_bytes;
}

HOST_DEVICE static inline float *tensor_floats(const struct tensor *tensor, size_t row) {
    return (float *)tensor->data + row * tensor->stride[0];
}

/* The first element of a row of an I32 tensor of indices or positions. */
HOST_DEVICE static inline size_t tensor_index(const struct tensor *tensor, size_t row) {
    return (size_t)((const int32_t *)tensor->data)[row * tensor->stride[0]];
}
