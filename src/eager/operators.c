#include "eager/operators.h"

#include "eager/compile/trace.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_ARGUMENTS = 10
};

static const char *const names[] = {
#define X(name, ...) "aclnn" #name,
    EAGER_OPERATORS(X)
#undef X
};

static struct {
    void *first, *second;
    bool is_present;
} phases[N_OPERATORS];

void operators_load(void) {
    for (size_t i = 0; i < N_OPERATORS; i++)
        phases[i].is_present =
            cann_find_operator(&eager_runtime.cann, names[i], &phases[i].first, &phases[i].second);
}

bool operator_is_present(enum operator_id which) {
    return phases[which].is_present;
}

const char *operator_name(enum operator_id which) {
    return names[which] + strlen("aclnn");
}

int eager_find_operator(const char *name) {
    for (int i = 0; i < N_OPERATORS; i++)
        if (phases[i].is_present && strcmp(operator_name(i), name) == 0)
            return i;
    return -1;
}

/* ---- Descriptors ---- */

struct arguments {
    union aclnn_operand values[MAX_ARGUMENTS];
    uint16_t kinds[MAX_ARGUMENTS];
    size_t n;
};

static aclTensor *describe_tensor(const struct eager_operand *tensor) {
    return cann_describe(&eager_runtime.cann, tensor->address, tensor->type, tensor->rank,
                         tensor->shape, tensor->strides);
}

static aclTensorList *describe_list(const struct eager_operand *list) {
    const struct cann *cann = &eager_runtime.cann;
    size_t n = (size_t)list->integer, n_made = 0;
    const aclTensor **tensors = calloc(n, sizeof *tensors);
    while (tensors && n_made < n && (tensors[n_made] = describe_tensor(list + 1 + n_made)))
        n_made++;
    aclTensorList *made = n_made == n ? cann->aclCreateTensorList(tensors, n) : NULL;
    while (!made && n_made > 0)
        cann->aclDestroyTensor(tensors[--n_made]);
    free(tensors);
    return made;
}

static bool describe(const struct eager_operand *operand, union aclnn_operand *value) {
    const struct cann *cann = &eager_runtime.cann;
    switch (operand->kind) {
    case EAGER_TENSOR:
        return (value->descriptor = describe_tensor(operand));
    case EAGER_LIST:
        return (value->descriptor = describe_list(operand));
    case EAGER_SCALAR:
        return (value->descriptor =
                    cann->aclCreateScalar((void *)&operand->integer, operand->type));
    case EAGER_ARRAY:
        return (value->descriptor = cann->aclCreateIntArray(operand->shape, operand->rank));
    default:
        value->integer = operand->integer;
        return true;
    }
}

static void forget(const struct arguments *arguments) {
    const struct cann *cann = &eager_runtime.cann;
    for (size_t i = 0; i < arguments->n; i++) {
        void *descriptor = arguments->values[i].descriptor;
        if (arguments->kinds[i] == EAGER_TENSOR)
            cann->aclDestroyTensor(descriptor);
        else if (arguments->kinds[i] == EAGER_LIST)
            cann->aclDestroyTensorList(descriptor);
        else if (arguments->kinds[i] == EAGER_SCALAR)
            cann->aclDestroyScalar(descriptor);
        else if (arguments->kinds[i] == EAGER_ARRAY)
            cann->aclDestroyIntArray(descriptor);
    }
}

/* ---- The two phases ---- */

static aclnnStatus plan(enum operator_id which, const union aclnn_operand *values,
                        uint64_t *workspace_bytes, aclOpExecutor **executor) {
#define D(place) values[place].descriptor
#define I(place) values[place].integer
#define R(place) values[place].real
#define TYPE(place) (aclDataType) I(place)
#define ALL(n) ALL_##n
#define ALL_2 D(0), D(1)
#define ALL_3 ALL_2, D(2)
#define ALL_4 ALL_3, D(3)
#define ALL_5 ALL_4, D(4)
#define X(name, ...)                                                                               \
    case OPERATOR_##name:                                                                          \
        return ((__typeof__(aclnn##name##GetWorkspaceSize) *)phases[which].first)(                 \
            __VA_ARGS__, workspace_bytes, executor);
    switch (which) {
        EAGER_OPERATORS(X)
    default:
        return ACL_ERROR_INVALID_PARAM;
    }
}

static isotile_status launch(const struct task_context *context, const struct call *call,
                             struct arguments *arguments, isotile_error *err) {
    const struct cann *cann = &eager_runtime.cann;
    for (size_t i = 0; i < call->n_operands && arguments->n < MAX_ARGUMENTS; i++) {
        const struct eager_operand *operand = &call->operands[i];
        if (!describe(operand, &arguments->values[arguments->n]))
            return cann_check(cann, ACL_ERROR_INVALID_PARAM, "creating a descriptor", err);
        arguments->kinds[arguments->n++] = operand->kind;
        i += operand->kind == EAGER_LIST ? (size_t)operand->integer : 0;
    }
    uint64_t n_bytes = 0;
    aclOpExecutor *executor = NULL;
    void *workspace;
    TRY(cann_check(cann, plan(call->which, arguments->values, &n_bytes, &executor),
                   names[call->which], err));
    TRY(workspace_reserve(context, n_bytes, &workspace, err));
    __typeof__(aclnnAdd) *second = (__typeof__(aclnnAdd) *)phases[call->which].second;
    return cann_check(cann, second(workspace, n_bytes, executor, context->stream->handle),
                      names[call->which], err);
}

isotile_status call_launch(const struct task_context *context, const struct call *call,
                           isotile_error *err) {
    struct arguments arguments = {0};
    isotile_status status = launch(context, call, &arguments, err);
    forget(&arguments);
    if (status != ISOTILE_OK)
        error_prefix(err, "%s on npu:%d", call->name, context->stream->device->index);
    else if (!context->is_captured)
        device_count(context->stream->device, EAGER_LAUNCHES, 1);
    return status;
}

struct call *call_create(const char *name, enum operator_id which,
                         const struct eager_operand *operands, size_t n_operands) {
    struct call *call = malloc(sizeof *call + n_operands * sizeof *operands);
    if (call) {
        *call = (struct call){name, which, n_operands};
        memcpy(call->operands, operands, n_operands * sizeof *operands);
    }
    return call;
}

static isotile_status call_task(const struct task_context *context, void *call,
                                isotile_error *err) {
    return call_launch(context, call, err);
}

isotile_status eager_launch(struct eager_stream *stream, const char *name, int which,
                            const struct eager_operand *operands, size_t n_operands,
                            isotile_error *err) {
    struct call *call = call_create(name, which, operands, n_operands);
    if (eager_is_tracing())
        return trace_append(stream, call, err);
    return tasks_submit(stream, (struct task){NULL, call_task, call}, err);
}
