/* op: the descriptors and device memory of one call, which all go when it ends.
 * A function that fails returns NULL and sets the call's error. */
#pragma once

#include "op_compiler/op_types.h"

#define OP_CALL "aclopCompileAndExecute"

/* Reports, unless the call has failed already. */
void op_refuse(struct op *op, aclError code, const char *format, ...) PRINTF_LIKE(3, 4);

/* NULL strides mean a contiguous view. */
aclTensor *op_view(struct op *op, const struct argument *of, int rank, const int64_t *shape,
                   const int64_t *strides, int64_t offset);
aclTensorList *op_list(struct op *op, const struct argument *items, size_t n_items);
aclIntArray *op_array(struct op *op, const int64_t *values, size_t n_values);
aclScalar *op_scalar(struct op *op, const void *value, aclDataType type);

/* A device copy of host data. The call then waits for its stream before it ends. */
void *op_upload(struct op *op, const void *data, size_t n_bytes);

/* Launches the steps unless the call has failed, frees everything, and gives the result. */
aclError op_finish(struct op *op);
