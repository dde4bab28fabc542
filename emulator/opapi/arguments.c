/* The part of plan.h that reads descriptors. */
#include "nnopbase/descriptors.h"
#include "opapi/plan.h"

#include <inttypes.h>
#include <string.h>

static const void *find(struct plan *plan, const char *name, enum handle_kind kind,
                        const void *handle) {
    static const char *const kinds[] = {
        [HANDLE_TENSOR] = "aclTensor",
        [HANDLE_SCALAR] = "aclScalar",
        [HANDLE_INT_ARRAY] = "aclIntArray",
        [HANDLE_TENSOR_LIST] = "aclTensorList",
    };
    if (!plan_ok(plan))
        return NULL;
    const void *descriptor = npu_handle_find(kind, handle);
    if (!handle)
        plan->status = npu_error(ACLNN_ERR_PARAM_NULLPTR, "parameter", plan->call,
                                 "%s is NULL, but must be an %s", name, kinds[kind]);
    else if (!descriptor)
        plan_fail(plan, "dead-handle", "%s was destroyed, or is not an %s", name, kinds[kind]);
    return descriptor;
}

/* Sets `end` to one past the last element, from the data, or to 0 if the tensor is empty. */
static bool check_layout(struct plan *plan, const char *name,
                         const struct tensor_descriptor *tensor, int64_t *end) {
    int64_t count = 1, last = tensor->offset, reach;
    bool is_empty = false, is_negative = last < 0, is_huge = false;
    for (int i = 0; i < tensor->rank; i++) {
        int64_t length = tensor->shape[i], stride = tensor->strides[i];
        is_empty |= length == 0;
        is_negative |= length < 0 || (length > 1 && stride < 0);
        if (length > 1)
            is_huge |= __builtin_mul_overflow(count, length, &count) ||
                       __builtin_mul_overflow(length - 1, stride, &reach) ||
                       __builtin_add_overflow(last, reach, &last);
    }
    is_huge |= count > PLAN_MAX_ELEMENTS || last >= PLAN_MAX_ELEMENTS;
    if (is_negative || is_huge)
        return plan_fail(plan, "shape", "%s has shape %s, strides %s and offset %" PRId64 ", %s",
                         name, VIEW_TEXT(tensor), SHAPE_TEXT(tensor->rank, tensor->strides),
                         tensor->offset,
                         is_negative ? "but none may be negative" : "which is too large");
    *end = is_empty ? 0 : last + 1;
    return true;
}

static bool check_data(struct plan *plan, const char *name, const struct tensor_descriptor *tensor,
                       int64_t end) {
    if (!tensor->data)
        plan->status = npu_error(ACLNN_ERR_PARAM_NULLPTR, "parameter", plan->call,
                                 "%s has shape %s, but its data is NULL", name, VIEW_TEXT(tensor));
    else if ((uintptr_t)tensor->data & (max_size(type_bytes(tensor->type), 1) - 1))
        plan_fail(plan, "parameter", "the data of %s is at %p, which is not aligned for %s", name,
                  tensor->data, type_name(tensor->type));
    else if (end > tensor->n_stored && npu_settings()->check != NPU_CHECK_OFF)
        plan->status = npu_warning(ACLNN_ERR_PARAM_INVALID, "storage-shape", plan->call,
                                   "%s reaches %" PRId64 " elements with its offset, but its "
                                   "storage shape has %" PRId64,
                                   name, end, tensor->n_stored);
    return plan_ok(plan);
}

static void add_access(struct plan *plan, const char *name, const void *address,
                       const struct view *view, bool is_written) {
    if (plan->n_accesses == plan->n_reserved) {
        struct npu_access *more = plan_array(plan, 2 * plan->n_reserved, sizeof *more);
        if (!more)
            return;
        plan->accesses = memcpy(more, plan->accesses, plan->n_accesses * sizeof *more);
        plan->n_reserved *= 2;
    }
    struct npu_access *access = &plan->accesses[plan->n_accesses++];
    *access = (struct npu_access){.name = name,
                                  .address = address,
                                  .element_bits = type_bits(view->type),
                                  .rank = (uint32_t)view->rank,
                                  .offset = view->offset,
                                  .is_written = is_written,
                                  .is_labelled_nz = view->format == ACL_FORMAT_FRACTAL_NZ};
    memcpy(access->shape, view->shape, sizeof view->shape);
    memcpy(access->strides, view->strides, sizeof view->strides);
}

static struct view take_tensor(struct plan *plan, const char *name, const aclTensor *handle,
                               type_set types, bool is_written) {
    const struct tensor_descriptor *tensor = find(plan, name, HANDLE_TENSOR, handle);
    int64_t end = 0;
    if (!tensor || !plan_type(plan, name, tensor->type, types) ||
        !check_layout(plan, name, tensor, &end) || (end && !check_data(plan, name, tensor, end)))
        return (struct view){0};

    struct view view = {end ? npu_host_address(tensor->data) : NULL,
                        tensor->offset,
                        tensor->type,
                        tensor->format,
                        true,
                        tensor->rank};
    for (int i = 0; i < view.rank; i++) {
        view.shape[i] = tensor->shape[i];
        view.strides[i] = tensor->shape[i] > 1 ? tensor->strides[i] : 0;
    }
    if (end)
        add_access(plan, name, tensor->data, &view, is_written);
    return view;
}

struct view plan_input(struct plan *plan, const char *name, const aclTensor *tensor,
                       type_set types) {
    return take_tensor(plan, name, tensor, types, false);
}

struct view plan_output(struct plan *plan, const char *name, const aclTensor *tensor,
                        type_set types) {
    return take_tensor(plan, name, tensor, types, true);
}

struct view plan_optional_input(struct plan *plan, const char *name, const aclTensor *tensor,
                                type_set types) {
    return tensor ? plan_input(plan, name, tensor, types) : (struct view){0};
}

struct view plan_optional_output(struct plan *plan, const char *name, const aclTensor *tensor,
                                 type_set types) {
    return tensor ? plan_output(plan, name, tensor, types) : (struct view){0};
}

struct view_list plan_inputs(struct plan *plan, const char *name, const aclTensorList *list,
                             type_set types) {
    const struct tensor_list_descriptor *found = find(plan, name, HANDLE_TENSOR_LIST, list);
    struct view *views = found ? plan_array(plan, found->n_tensors, sizeof *views) : NULL;
    if (!views)
        return (struct view_list){0};
    for (size_t i = 0; i < found->n_tensors; i++)
        views[i] = plan_input(plan, name, found->tensors[i], types);
    return (struct view_list){views, found->n_tensors};
}

struct scalar plan_scalar(struct plan *plan, const char *name, const aclScalar *scalar) {
    const struct scalar_descriptor *found = find(plan, name, HANDLE_SCALAR, scalar);
    struct scalar value = {0};
    if (found) {
        struct view view = view_dense((void *)&found->bytes, found->type, 0, NULL);
        value.type = found->type;
        view_load(&view, 0, 1, 1, ACL_DOUBLE, &value.real);
        view_load(&view, 0, 1, 1, ACL_INT64, &value.whole);
    }
    return value;
}

struct int_array plan_ints(struct plan *plan, const char *name, const aclIntArray *array) {
    const struct int_array_descriptor *found = find(plan, name, HANDLE_INT_ARRAY, array);
    int64_t *values = found ? plan_array(plan, found->n_values, sizeof *values) : NULL;
    if (!values)
        return (struct int_array){0};
    memcpy(values, found->values, found->n_values * sizeof *values);
    return (struct int_array){values, found->n_values};
}
