/* The calls that launch a kernel. */
#include "kernel_run.h"
#include "pointer.h"
#include "settings.h"
#include "space.h"
#include "submit.h"

#include <stdio.h>
#include <string.h>

enum {
    GRID_BYTES = 3 * sizeof(int32_t),
    MOST_ALIGNMENT = 8
};

static void release(void *payload) {
    binary_release(((struct kernel_run *)payload)->binary);
}

/* Like a C struct, the packed arguments may end in padding. */
static bool is_size(size_t given, size_t needed) {
    return given >= needed && given <= round_up(needed, MOST_ALIGNMENT);
}

static aclError check_size(const struct binary *binary, size_t n_bytes, const char *call) {
    size_t with_grid = binary_grid_offset(binary) + GRID_BYTES;
    if (is_size(n_bytes, binary->n_argument_bytes) || is_size(n_bytes, with_grid))
        return ACL_SUCCESS;
    return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call,
                         "the arguments are %zu bytes, but the %zu parameters of the kernel %.200s "
                         "take %zu, or %zu with a grid",
                         n_bytes, binary->n_parameters, binary->name, binary->n_argument_bytes,
                         with_grid);
}

static aclError check_config(const aclrtLaunchKernelCfg *config, const char *call) {
    if (!config)
        return ACL_SUCCESS;
    ACL_TRY(pointer_check(config, sizeof *config, false, "config", call));
    if (config->numAttrs)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call,
                             "a pipe program takes no launch attributes; pass NULL");
    return ACL_SUCCESS;
}

/* Its payload has room for a copy of the arguments. */
static aclError create_task(struct binary *binary, uint32_t n_blocks, size_t n_bytes,
                            struct task **task, const char *call) {
    if (n_blocks == 0 || n_blocks > INT32_MAX)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call,
                             "the number of blocks must be from 1 to %d, not %u", INT32_MAX,
                             n_blocks);
    *task = task_create(call, kernel_run, binary->n_parameters + 1,
                        sizeof(struct kernel_run) + n_bytes);
    if (!*task)
        return finding_no_memory(call);
    struct kernel_run *launch = (*task)->payload;
    *launch = (struct kernel_run){binary_retain(binary), call, n_blocks,
                                  n_bytes >= binary_grid_offset(binary) + GRID_BYTES, launch->copy};
    (*task)->release = release;
    return ACL_SUCCESS;
}

/* How far a kernel goes from a pointer is not known yet, so the checker sees its first byte. A
 * pointer into no live memory is left until the kernel uses it, since that fault has a line. */
static void add_pointers(struct task *task) {
    const struct kernel_run *launch = task->payload;
    for (size_t i = 0; i < launch->binary->n_parameters; i++) {
        const struct parameter *parameter = &launch->binary->parameters[i];
        const void *address = NULL;
        if (parameter->name)
            memcpy((void *)&address, launch->packed + parameter->offset, sizeof address);
        if (space_place(address) != PLACE_DEVICE || !space_find(address))
            continue;
        struct operand *operand =
            task_add_operand(task, parameter->name, address, OPERAND_TENSOR, parameter->is_written);
        footprint_of_bytes(&operand->footprint, address, 1);
    }
}

/* Takes over the task, whose arguments are in its copy. */
static aclError submit_copied(aclrtStream stream, struct task *task) {
    uint32_t grid[3];
    aclError code = kernel_run_read_grid(task->payload, grid);
    if (code != ACL_SUCCESS) {
        task_release(task);
        return code;
    }
    if (grid[0] && grid[1] && grid[2])
        add_pointers(task);
    return submit_task(stream, STREAM_LAUNCH, task);
}

aclError aclrtLaunchKernelWithHostArgs(aclrtFuncHandle function, uint32_t n_blocks,
                                       aclrtStream stream, aclrtLaunchKernelCfg *config, void *args,
                                       size_t n_bytes, aclrtPlaceHolderInfo *placeholders UNUSED,
                                       size_t n_placeholders) {
    ENTER(__func__);
    struct binary *binary;
    struct task *task;
    ACL_TRY(binary_find_to_launch(function, &binary, __func__));
    ACL_TRY(check_config(config, __func__));
    if (n_placeholders)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", __func__,
                             "the emulator has no placeholders; copy their data to the device");
    ACL_TRY(check_size(binary, n_bytes, __func__));
    if (n_bytes)
        ACL_TRY(pointer_check(args, n_bytes, false, "args", __func__));
    ACL_TRY(create_task(binary, n_blocks, n_bytes, &task, __func__));
    if (n_bytes)
        memcpy(((struct kernel_run *)task->payload)->copy, args, n_bytes);
    return submit_copied(stream, task);
}

aclError aclrtLaunchKernelWithArgsArray(void *function, uint32_t n_blocks, aclrtStream stream,
                                        aclrtLaunchKernelCfg *config, void **args) {
    ENTER(__func__);
    struct binary *binary;
    struct task *task;
    ACL_TRY(binary_find_to_launch(function, &binary, __func__));
    ACL_TRY(check_config(config, __func__));
    const struct parameter *parameters = binary->parameters;
    if (binary->n_parameters)
        ACL_TRY(pointer_check((void *)args, binary->n_parameters * sizeof *args, false, "args",
                              __func__));
    for (size_t i = 0; i < binary->n_parameters; i++) {
        char name[32];
        snprintf(name, sizeof name, "args[%zu]", i);
        ACL_TRY(pointer_check(args[i], parameters[i].n_bytes, false, name, __func__));
    }
    ACL_TRY(create_task(binary, n_blocks, binary->n_argument_bytes, &task, __func__));
    struct kernel_run *launch = task->payload;
    for (size_t i = 0; i < binary->n_parameters; i++)
        memcpy(launch->copy + parameters[i].offset, args[i], parameters[i].n_bytes);
    return submit_copied(stream, task);
}

/* Whether arguments in device memory are already those that the kernel will get. */
static bool are_final(const struct operand *args, const struct stream *stream) {
    const struct block *block = space_find(args->address);
    struct stream *writer;
    return settings_is_checking() && !stream->capture && !stream->update && block &&
           block->kind != BLOCK_PINNED &&
           footprint_hull(&args->footprint).end <= block_range(block).end &&
           !history_find_conflict(&block->history, NULL, &args->footprint, false, &writer);
}

aclError aclrtLaunchKernel(aclrtFuncHandle function, uint32_t n_blocks, const void *args,
                           size_t n_bytes, aclrtStream handle) {
    ENTER(__func__);
    struct binary *binary;
    struct stream *stream;
    struct task *task;
    struct footprint footprint;
    ACL_TRY(binary_find_to_launch(function, &binary, __func__));
    ACL_TRY(stream_find(handle, STREAM_LAUNCH, &stream, __func__));
    ACL_TRY(check_size(binary, n_bytes, __func__));
    if (n_bytes &&
        (space_place(args) != PLACE_DEVICE || !footprint_of_bytes(&footprint, args, n_bytes)))
        return finding_error(ACL_ERROR_RT_PARAM_INVALID, "bad-address", __func__,
                             "`args` is %p, which is not device memory; for arguments on the host, "
                             "call aclrtLaunchKernelWithHostArgs",
                             args);
    ACL_TRY(create_task(binary, n_blocks, n_bytes, &task, __func__));
    if (n_bytes) {
        struct operand *operand = task_add_operand(task, "args", args, OPERAND_TENSOR, false);
        operand->footprint = footprint;
        ((struct kernel_run *)task->payload)->packed = npu_host_address(args);
        if (are_final(operand, stream))
            add_pointers(task);
    }
    return submit_task(handle, STREAM_LAUNCH, task);
}
