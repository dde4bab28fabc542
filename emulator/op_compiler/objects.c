#include "op_compiler/objects.h"

#include "nnopbase/types.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define REFUSE(...) npu_error(ACL_ERROR_INVALID_PARAM, "parameter", __func__, __VA_ARGS__)

void *object_find(enum handle_kind kind, const void *handle, const char *call) {
    void *object = npu_handle_find(kind, handle);
    if (!object)
        npu_error(ACL_ERROR_INVALID_PARAM, "dead-handle", call, "%p is not a live %s", handle,
                  kind == HANDLE_TENSOR_DESC   ? "aclTensorDesc"
                  : kind == HANDLE_DATA_BUFFER ? "aclDataBuffer"
                                               : "aclopAttr");
    return object;
}

static aclError out_of_memory(const char *call) {
    return npu_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "out-of-memory", call, "out of host memory");
}

static void *publish(enum handle_kind kind, const void *value, size_t size, const char *call) {
    void *object = malloc(size);
    void *handle = object ? npu_handle_create(kind, memcpy(object, value, size)) : NULL;
    if (!handle) {
        free(object);
        out_of_memory(call);
    }
    return handle;
}

/* The caller frees the result. NULL is no mistake. */
static void *withdraw(enum handle_kind kind, const void *handle, const char *call) {
    return handle && object_find(kind, handle, call) ? npu_handle_remove(kind, handle) : NULL;
}

/* ---- Tensor descriptions ---- */

aclTensorDesc *aclCreateTensorDesc(aclDataType type, int n_dims, const int64_t *dims,
                                   aclFormat format) {
    if (n_dims < 0 || n_dims > NPU_MAX_RANK || (n_dims && !dims)) {
        REFUSE("a tensor needs an array of 0 to %d dimensions, not %d at %p", NPU_MAX_RANK, n_dims,
               (const void *)dims);
        return NULL;
    }
    if (n_dims && object_check_host(dims, "dims", __func__))
        return NULL;
    if (type != ACL_DT_UNDEFINED && !type_is(type, TYPES_STORED)) {
        REFUSE("the data type %d is not supported", (int)type);
        return NULL;
    }
    struct description d = {type, format, n_dims, .n_elements = 1};
    size_t bound = sizeof(double); /* of the size, even if some other axis is empty */
    for (int i = 0; i < n_dims; i++) {
        if (dims[i] < 0 || !checked_mul(bound, max_size((size_t)dims[i], 1), &bound) ||
            bound > INT64_MAX) {
            REFUSE("dimension %d is %" PRId64 ", which is unknown or too large", i, dims[i]);
            return NULL;
        }
        d.shape[i] = dims[i];
        d.n_elements *= (size_t)dims[i];
    }
    d.size_bytes = type == ACL_DT_UNDEFINED ? 0 : d.n_elements * type_bytes(type);
    return publish(HANDLE_TENSOR_DESC, &d, sizeof d, __func__);
}

void aclDestroyTensorDesc(const aclTensorDesc *desc) {
    struct description *d = withdraw(HANDLE_TENSOR_DESC, desc, __func__);
    if (d)
        free(d->constant);
    free(d);
}

static struct description describe(const aclTensorDesc *desc, const char *call) {
    const struct description *d = object_find(HANDLE_TENSOR_DESC, desc, call);
    return d ? *d : (struct description){ACL_DT_UNDEFINED, ACL_FORMAT_UNDEFINED};
}

aclDataType aclGetTensorDescType(const aclTensorDesc *desc) {
    return describe(desc, __func__).type;
}

aclFormat aclGetTensorDescFormat(const aclTensorDesc *desc) {
    return describe(desc, __func__).format;
}

size_t aclGetTensorDescSize(const aclTensorDesc *desc) {
    return describe(desc, __func__).size_bytes;
}

size_t aclGetTensorDescElementCount(const aclTensorDesc *desc) {
    return describe(desc, __func__).n_elements;
}

size_t aclGetTensorDescNumDims(const aclTensorDesc *desc) {
    return (size_t)describe(desc, __func__).rank;
}

aclError aclGetTensorDescDimV2(const aclTensorDesc *desc, size_t index, int64_t *length) {
    const struct description *d = object_find(HANDLE_TENSOR_DESC, desc, __func__);
    if (!d)
        return ACL_ERROR_INVALID_PARAM;
    if (index >= (size_t)d->rank || !length)
        return REFUSE("there is no axis %zu among %d, or no place for the result", index, d->rank);
    if (object_check_host(length, "length", __func__))
        return ACL_ERROR_INVALID_PARAM;
    *length = d->shape[index];
    return ACL_SUCCESS;
}

void aclSetTensorDescName(aclTensorDesc *desc, UNUSED const char *name) {
    object_find(HANDLE_TENSOR_DESC, desc, __func__);
}

aclError aclSetTensorPlaceMent(aclTensorDesc *desc, aclMemType type) {
    struct description *d = object_find(HANDLE_TENSOR_DESC, desc, __func__);
    if (!d)
        return ACL_ERROR_INVALID_PARAM;
    if ((unsigned)type > ACL_MEMTYPE_HOST_COMPILE_INDEPENDENT)
        return REFUSE("%d is not an aclMemType", (int)type);
    d->is_on_host = type != ACL_MEMTYPE_DEVICE;
    return ACL_SUCCESS;
}

aclError aclSetTensorConst(aclTensorDesc *desc, void *data, size_t size) {
    struct description *d = object_find(HANDLE_TENSOR_DESC, desc, __func__);
    if (!d)
        return ACL_ERROR_INVALID_PARAM;
    if (!data || size != d->size_bytes)
        return REFUSE("the tensor takes %zu bytes, not %zu at %p", d->size_bytes, size, data);
    if (object_check_host(data, "data", __func__))
        return ACL_ERROR_INVALID_PARAM;
    void *copy = malloc(max_size(size, 1));
    if (!copy)
        return out_of_memory(__func__);
    free(d->constant);
    d->constant = memcpy(copy, data, size);
    return ACL_SUCCESS;
}

/* ---- Data buffers ---- */

aclDataBuffer *aclCreateDataBuffer(void *data, size_t size) {
    struct data_buffer buffer = {data, size};
    return publish(HANDLE_DATA_BUFFER, &buffer, sizeof buffer, __func__);
}

aclError aclDestroyDataBuffer(const aclDataBuffer *buffer) {
    void *object = withdraw(HANDLE_DATA_BUFFER, buffer, __func__);
    aclError error = object || !buffer ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
    free(object);
    return error;
}

aclError aclUpdateDataBuffer(aclDataBuffer *buffer, void *data, size_t size) {
    struct data_buffer *b = object_find(HANDLE_DATA_BUFFER, buffer, __func__);
    if (b)
        *b = (struct data_buffer){data, size};
    return b ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}

void *aclGetDataBufferAddr(const aclDataBuffer *buffer) {
    const struct data_buffer *b = object_find(HANDLE_DATA_BUFFER, buffer, __func__);
    return b ? b->data : NULL;
}

size_t aclGetDataBufferSizeV2(const aclDataBuffer *buffer) {
    const struct data_buffer *b = object_find(HANDLE_DATA_BUFFER, buffer, __func__);
    return b ? b->size_bytes : 0;
}

/* ---- Attributes ---- */

aclopAttr *aclopCreateAttr(void) {
    struct attributes none = {0};
    return publish(HANDLE_ATTRIBUTES, &none, sizeof none, __func__);
}

void aclopDestroyAttr(const aclopAttr *attr) {
    struct attributes *all = withdraw(HANDLE_ATTRIBUTES, attr, __func__);
    if (all)
        arena_free(&all->arena);
    free(all);
}

static aclError set(aclopAttr *attr, struct attribute value, const char *call) {
    struct attributes *all = object_find(HANDLE_ATTRIBUTES, attr, call);
    if (!all)
        return ACL_ERROR_INVALID_PARAM;
    if (!value.name)
        return npu_error(ACL_ERROR_INVALID_PARAM, "parameter", call, "the name is NULL");
    if (object_check_host(value.name, "name", call) ||
        object_check_host(value.text, "value", call) ||
        object_check_host(value.integers, "values", call))
        return ACL_ERROR_INVALID_PARAM;
    struct arena *arena = &all->arena;
    struct attribute *copy = arena_alloc(arena, sizeof *copy);
    if (!copy || !(value.name = arena_copy(arena, value.name, strlen(value.name))) ||
        (value.text && !(value.text = arena_copy(arena, value.text, strlen(value.text)))) ||
        (value.integers && !(value.integers = (void *)arena_copy(
                                 arena, value.integers, value.n_integers * sizeof(int64_t)))))
        return out_of_memory(call);
    value.next = all->newest;
    *copy = value;
    all->newest = copy;
    return ACL_SUCCESS;
}

aclError aclopSetAttrBool(aclopAttr *attr, const char *name, uint8_t value) {
    return set(attr, (struct attribute){name, NULL, &(int64_t){value != 0}, 1}, __func__);
}

aclError aclopSetAttrInt(aclopAttr *attr, const char *name, int64_t value) {
    return set(attr, (struct attribute){name, NULL, &value, 1}, __func__);
}

aclError aclopSetAttrFloat(aclopAttr *attr, const char *name, float value) {
    return set(attr, (struct attribute){name, .real = value}, __func__);
}

aclError aclopSetAttrDataType(aclopAttr *attr, const char *name, aclDataType value) {
    return set(attr, (struct attribute){name, NULL, &(int64_t){value}, 1}, __func__);
}

aclError aclopSetAttrString(aclopAttr *attr, const char *name, const char *value) {
    return value ? set(attr, (struct attribute){name, value}, __func__)
                 : REFUSE("the value is NULL");
}

aclError aclopSetAttrListInt(aclopAttr *attr, const char *name, int n_values,
                             const int64_t *values) {
    static const int64_t none;
    if (n_values < 0 || (n_values && !values))
        return REFUSE("there is no list of %d values at %p", n_values, (const void *)values);
    struct attribute list = {name, NULL, n_values ? values : &none, (size_t)n_values};
    return set(attr, list, __func__);
}
