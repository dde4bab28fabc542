#include "backends/ascend/descriptors.h"

static aclTensor *create_tensor(const struct cann *cann, const view *tensor, void *staged) {
    int64_t shape[VIEW_RANK], strides[VIEW_RANK];
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        shape[axis] = tensor->shape[axis];
        strides[axis] = tensor->stride[axis];
    }
    return cann_describe(cann, tensor->address + (tensor->is_staged ? (uintptr_t)staged : 0),
                         tensor->type, tensor->rank, shape, strides);
}

static aclTensorList *create_list(const struct cann *cann, const view *tensor, void *staged) {
    const aclTensor *only = create_tensor(cann, tensor, staged);
    aclTensorList *list = only ? cann->aclCreateTensorList(&only, 1) : NULL;
    if (only && !list)
        cann->aclDestroyTensor(only);
    return list;
}

static aclIntArray *create_array(const struct cann *cann, const struct argument *array) {
    int64_t values[ROW_TILE];
    for (size_t i = 0; i < ROW_TILE; i++)
        values[i] = array->integer;
    return cann->aclCreateIntArray(values, array->shape[0]);
}

static void *create(const struct cann *cann, const struct argument *argument, void *staged) {
    if (argument->kind == ARGUMENT_TENSOR)
        return create_tensor(cann, argument, staged);
    if (argument->kind == ARGUMENT_LIST)
        return create_list(cann, argument, staged);
    if (argument->kind == ARGUMENT_ARRAY)
        return create_array(cann, argument);
    if (argument->type == ACL_INT32)
        return cann->aclCreateScalar(&(int32_t){(int32_t)argument->integer}, ACL_INT32);
    return cann->aclCreateScalar(&(float){(float)argument->real}, ACL_FLOAT);
}

isotile_status descriptors_create(const struct cann *cann, const struct argument *arguments,
                                  size_t n_arguments, void *staged, union aclnn_operand *operands,
                                  isotile_error *err) {
    for (size_t i = 0; i < n_arguments; i++) {
        if (arguments[i].kind == ARGUMENT_NUMBER) {
            operands[i].integer = arguments[i].integer;
        } else if (arguments[i].kind == ARGUMENT_ABSENT) {
            operands[i].descriptor = NULL;
        } else if (!(operands[i].descriptor = create(cann, &arguments[i], staged))) {
            descriptors_destroy(cann, arguments, i, operands);
            return cann_check(cann, ACL_ERROR_INVALID_PARAM, "creating a descriptor", err);
        }
    }
    return ISOTILE_OK;
}

void descriptors_destroy(const struct cann *cann, const struct argument *arguments,
                         size_t n_arguments, const union aclnn_operand *operands) {
    for (size_t i = 0; i < n_arguments; i++) {
        if (arguments[i].kind == ARGUMENT_TENSOR)
            cann->aclDestroyTensor(operands[i].descriptor);
        else if (arguments[i].kind == ARGUMENT_LIST)
            cann->aclDestroyTensorList(operands[i].descriptor);
        else if (arguments[i].kind == ARGUMENT_ARRAY)
            cann->aclDestroyIntArray(operands[i].descriptor);
        else if (arguments[i].kind == ARGUMENT_SCALAR)
            cann->aclDestroyScalar(operands[i].descriptor);
    }
}
