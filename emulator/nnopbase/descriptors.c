#include "nnopbase/descriptors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_ITEMS = 1 << 28
};

#define REFUSE(...) (npu_error(ACLNN_ERR_PARAM_INVALID, "parameter", __func__, __VA_ARGS__), NULL)
#define CHECK_HOST(pointer) npu_check_host(ACLNN_ERR_PARAM_INVALID, pointer, #pointer, __func__)

/* Takes the object, which is NULL if it could not be allocated. */
static void *publish(const char *call, enum handle_kind kind, void *object) {
    void *handle = object ? npu_handle_create(kind, object) : NULL;
    if (!handle) {
        free(object);
        npu_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "out-of-memory", call,
                  "the host has no memory for the descriptor");
    }
    return handle;
}

static int64_t saturating_product(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t *stride, int64_t offset, aclFormat format,
                           const int64_t *storageDims, uint64_t storageDimsNum, void *tensorData) {
    if (viewDimsNum > NPU_MAX_RANK || storageDimsNum > NPU_MAX_RANK)
        return REFUSE("the view has %" PRIu64 " dimensions and the storage %" PRIu64
                      ", but the most is %d",
                      viewDimsNum, storageDimsNum, NPU_MAX_RANK);
    if (viewDimsNum && !viewDims)
        return REFUSE("viewDims is NULL, but viewDimsNum is %" PRIu64, viewDimsNum);
    if ((viewDimsNum && (CHECK_HOST(viewDims) || CHECK_HOST(stride))) ||
        (storageDimsNum && CHECK_HOST(storageDims)))
        return NULL;

    struct tensor_descriptor *tensor = malloc(sizeof *tensor);
    if (tensor) {
        *tensor =
            (struct tensor_descriptor){tensorData, dataType, format, (int)viewDimsNum, offset};
        int64_t dense_stride = 1;
        for (int i = tensor->rank - 1; i >= 0; i--) {
            tensor->shape[i] = viewDims[i];
            tensor->strides[i] = stride ? stride[i] : dense_stride;
            dense_stride = saturating_product(dense_stride, viewDims[i]);
        }
        tensor->n_stored = storageDims && storageDimsNum ? 1 : INT64_MAX;
        for (size_t i = 0; storageDims && i < storageDimsNum; i++)
            tensor->n_stored = saturating_product(tensor->n_stored, storageDims[i]);
    }
    return publish(__func__, HANDLE_TENSOR, tensor);
}

aclScalar *aclCreateScalar(void *value, aclDataType dataType) {
    if (!value)
        return REFUSE("value is NULL");
    if (CHECK_HOST(value))
        return NULL;
    if (!type_is(dataType, TYPES_STORED))
        return REFUSE("a scalar cannot have type %d (%s)", dataType, type_name(dataType));
    struct scalar_descriptor *scalar = malloc(sizeof *scalar);
    if (scalar) {
        *scalar = (struct scalar_descriptor){dataType};
        memcpy(&scalar->bytes, value, type_bytes(dataType));
    }
    return publish(__func__, HANDLE_SCALAR, scalar);
}

static bool are_items_given(const char *call, const void *value, uint64_t size) {
    bool are_given = size <= MAX_ITEMS && (value || !size);
    if (!are_given)
        npu_error(ACLNN_ERR_PARAM_INVALID, "parameter", call, "size is %" PRIu64 ", but %s", size,
                  value ? "the most is 2^28" : "value is NULL");
    return are_given && !(size && npu_check_host(ACLNN_ERR_PARAM_INVALID, value, "value", call));
}

aclIntArray *aclCreateIntArray(const int64_t *value, uint64_t size) {
    if (!are_items_given(__func__, value, size))
        return NULL;
    struct int_array_descriptor *array = malloc(sizeof *array + size * sizeof *value);
    if (array) {
        array->n_values = size;
        for (size_t i = 0; i < size; i++)
            array->values[i] = value[i];
    }
    return publish(__func__, HANDLE_INT_ARRAY, array);
}

aclTensorList *aclCreateTensorList(const aclTensor *const *value, uint64_t size) {
    if (!are_items_given(__func__, value, size))
        return NULL;
    for (size_t i = 0; i < size; i++)
        if (value[i] && !npu_handle_find(HANDLE_TENSOR, value[i]))
            return REFUSE("item %zu was destroyed, or is not a tensor", i);
    struct tensor_list_descriptor *list = malloc(sizeof *list + size * sizeof *value);
    if (list) {
        list->n_tensors = size;
        for (size_t i = 0; i < size; i++)
            list->tensors[i] = value[i];
    }
    return publish(__func__, HANDLE_TENSOR_LIST, list);
}

static aclnnStatus destroy(const char *call, enum handle_kind kind, const void *handle) {
    void *object = npu_handle_remove(kind, handle);
    if (handle && !object)
        return npu_error(ACLNN_ERR_PARAM_INVALID, "dead-handle", call,
                         "the descriptor was already destroyed, or is not of this kind%s",
                         kind == HANDLE_TENSOR ? "; a list destroys its tensors" : "");
    free(object);
    return ACLNN_SUCCESS;
}

aclnnStatus aclDestroyTensor(const aclTensor *tensor) {
    return destroy(__func__, HANDLE_TENSOR, tensor);
}

aclnnStatus aclDestroyScalar(const aclScalar *scalar) {
    return destroy(__func__, HANDLE_SCALAR, scalar);
}

aclnnStatus aclDestroyIntArray(const aclIntArray *array) {
    return destroy(__func__, HANDLE_INT_ARRAY, array);
}

aclnnStatus aclDestroyTensorList(const aclTensorList *list) {
    const struct tensor_list_descriptor *found = npu_handle_find(HANDLE_TENSOR_LIST, list);
    size_t n_dead = 0;
    for (size_t i = 0; found && i < found->n_tensors; i++) {
        void *tensor = npu_handle_remove(HANDLE_TENSOR, found->tensors[i]);
        n_dead += found->tensors[i] && !tensor;
        free(tensor);
    }
    aclnnStatus status = destroy(__func__, HANDLE_TENSOR_LIST, list);
    if (n_dead)
        return npu_error(ACLNN_ERR_PARAM_INVALID, "dead-handle", __func__,
                         "%zu of the list's tensors were already destroyed; a list owns its "
                         "tensors, so destroy only the list",
                         n_dead);
    return status;
}

aclnnStatus aclnnInit(UNUSED const char *configPath) {
    return ACLNN_SUCCESS;
}

aclnnStatus aclnnFinalize(void) {
    return ACLNN_SUCCESS;
}
