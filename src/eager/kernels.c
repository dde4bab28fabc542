/* Custom kernels. */
#include "eager/state.h"

#include <stdlib.h>
#include <string.h>

#define KERNEL_FUNCTIONS(X)                                                                        \
    X(aclrtBinaryLoadFromData)                                                                     \
    X(aclrtBinaryGetFunction)                                                                      \
    X(aclrtFunctionGetParamCount) X(aclrtFunctionGetParamInfo) X(aclrtLaunchKernelWithHostArgs)

struct eager_kernel {
#define X(name) __typeof__(name) *(name);
    KERNEL_FUNCTIONS(X)
#undef X
    char *name;
    aclrtFuncHandle function;
    size_t n_parameters, n_bytes; /* of the packed arguments */
    struct parameter {
        size_t offset, n_bytes;
    } * parameters;
};

struct launch {
    const struct eager_kernel *kernel;
    uint32_t n_blocks;
    size_t n_bytes;
    char packed[];
};

#define KERNEL_CALL(kernel, err, function, ...)                                                    \
    cann_check(&eager_runtime.cann, (kernel)->function(__VA_ARGS__), #function, (err))

static isotile_status load(struct eager_kernel *kernel, const void *binary, size_t n_bytes,
                           isotile_error *err) {
#define X(name)                                                                                    \
    if (!(kernel->name = (__typeof__(name) *)cann_find(&eager_runtime.cann, #name)))               \
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "this release of CANN has no " #name);
    KERNEL_FUNCTIONS(X)
#undef X
    aclrtBinHandle handle;
    TRY(KERNEL_CALL(kernel, err, aclrtBinaryLoadFromData, binary, n_bytes, NULL, &handle));
    TRY(KERNEL_CALL(kernel, err, aclrtBinaryGetFunction, handle, kernel->name, &kernel->function));
    TRY(KERNEL_CALL(kernel, err, aclrtFunctionGetParamCount, kernel->function,
                    &kernel->n_parameters));
    if (!(kernel->parameters = calloc(kernel->n_parameters + 1, sizeof *kernel->parameters)))
        return error_no_memory(err);
    for (size_t i = 0; i < kernel->n_parameters; i++) {
        struct parameter *at = &kernel->parameters[i];
        TRY(KERNEL_CALL(kernel, err, aclrtFunctionGetParamInfo, kernel->function, i, &at->offset,
                        &at->n_bytes));
        kernel->n_bytes = round_up(at->offset + at->n_bytes, sizeof(int32_t));
    }
    return ISOTILE_OK;
}

isotile_status eager_kernel_load(struct eager_stream *stream, const char *name, const void *binary,
                                 size_t n_bytes, struct eager_kernel **out, isotile_error *err) {
    TRY(device_enter(stream->device, err));
    struct eager_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return error_no_memory(err);
    kernel->name = strdup(name);
    isotile_status status =
        kernel->name ? load(kernel, binary, n_bytes, err) : error_no_memory(err);
    if (status == ISOTILE_OK) {
        *out = kernel;
        return ISOTILE_OK;
    }
    free(kernel->parameters);
    free(kernel->name);
    free(kernel);
    return status;
}

static isotile_status launch_task(const struct task_context *context, void *payload,
                                  isotile_error *err) {
    struct launch *launch = payload;
    device_count(context->stream->device, EAGER_LAUNCHES, 1);
    return KERNEL_CALL(launch->kernel, err, aclrtLaunchKernelWithHostArgs, launch->kernel->function,
                       launch->n_blocks, context->stream->handle, NULL, launch->packed,
                       launch->n_bytes, NULL, 0);
}

isotile_status eager_kernel_launch(struct eager_stream *stream, const struct eager_kernel *kernel,
                                   uint32_t n_blocks, const int32_t grid[3],
                                   const uint64_t *arguments, isotile_error *err) {
    TRY(stream_check_live(kernel->name, err));
    size_t n_bytes = kernel->n_bytes + 3 * sizeof *grid;
    struct launch *launch = calloc(1, sizeof *launch + n_bytes);
    if (!launch)
        return error_no_memory(err);
    launch->kernel = kernel;
    launch->n_blocks = n_blocks;
    launch->n_bytes = n_bytes;
    for (size_t i = 0; i < kernel->n_parameters; i++)
        memcpy(launch->packed + kernel->parameters[i].offset, &arguments[i],
               kernel->parameters[i].n_bytes);
    memcpy(launch->packed + kernel->n_bytes, grid, 3 * sizeof *grid);
    return tasks_submit(stream, (struct task){kernel->name, launch_task, launch}, err);
}
