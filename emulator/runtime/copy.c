/* Copies and fills, on the host and on streams. */
#include "capture.h"
#include "checker.h"
#include "contents.h"
#include "pointer.h"
#include "submit.h"

#include <string.h>

enum {
    ASYNC_ALIGNMENT = 64
};

static const struct copy_kind {
    const char *name;
    bool is_from_device, is_to_device;
} kinds[] = {
    [ACL_MEMCPY_HOST_TO_HOST] = {"ACL_MEMCPY_HOST_TO_HOST", false, false},
    [ACL_MEMCPY_HOST_TO_DEVICE] = {"ACL_MEMCPY_HOST_TO_DEVICE", false, true},
    [ACL_MEMCPY_DEVICE_TO_HOST] = {"ACL_MEMCPY_DEVICE_TO_HOST", true, false},
    [ACL_MEMCPY_DEVICE_TO_DEVICE] = {"ACL_MEMCPY_DEVICE_TO_DEVICE", true, true},
};

/* A copy, or without `src` a fill. */
struct transfer {
    void *dst;
    const void *src;
    size_t n_bytes;
    int value;
    bool is_to_pageable;
    char snapshot[]; /* of a pageable source, in a capture */
};

static aclError run_transfer(void *payload) {
    const struct transfer *transfer = payload;
    if (transfer->src)
        memmove(transfer->dst, transfer->src, transfer->n_bytes);
    else if (transfer->is_to_pageable)
        memset(transfer->dst, transfer->value, transfer->n_bytes);
    else
        contents_set(transfer->dst, transfer->value, transfer->n_bytes);
    return ACL_SUCCESS;
}

static bool is_pageable(const void *address) {
    return address && space_place(address) == PLACE_PAGEABLE;
}

static bool is_on_device(const void *address) {
    return space_place(address) == PLACE_DEVICE;
}

/* Adds one end of a transfer, and finds its bytes. It may drop the lock meanwhile. */
static aclError add_end(struct task *task, const char *name, const void *address, size_t n_bytes,
                        bool is_written, void **bytes) {
    *bytes = is_on_device(address) ? npu_host_address(address) : (void *)address;
    if (space_place(address) == PLACE_PAGEABLE) {
        lock_drop(); /* it may have to read a file */
        aclError code = pointer_check(address, n_bytes, is_written, name, task->call);
        lock_take();
        return code;
    }
    struct operand *operand = task_add_operand(task, name, address, OPERAND_BYTES, is_written);
    if (!footprint_of_bytes(&operand->footprint, address, n_bytes))
        return finding_error(ACL_ERROR_RT_PARAM_INVALID, "out-of-range", task->call,
                             "no memory holds %zu bytes", n_bytes);
    return ACL_SUCCESS;
}

/* `wanted` holds the client's addresses. */
static aclError create_task(const struct transfer *wanted, bool takes_snapshot, struct task **out,
                            const char *call) {
    size_t n_bytes = wanted->n_bytes;
    if (takes_snapshot)
        ACL_TRY(pointer_check(wanted->src, n_bytes, false, "src", call));
    struct task *task =
        task_create(call, run_transfer, 2, sizeof *wanted + (takes_snapshot ? n_bytes : 0));
    if (!task)
        return finding_no_memory(call);
    struct transfer *transfer = task->payload;
    void *src = NULL;
    *transfer = *wanted;
    transfer->is_to_pageable = is_pageable(wanted->dst);
    aclError code = ACL_SUCCESS;
    if (takes_snapshot)
        src = memcpy(transfer->snapshot, wanted->src, n_bytes);
    else if (wanted->src)
        code = add_end(task, "src", wanted->src, n_bytes, false, &src);
    if (code == ACL_SUCCESS)
        code = add_end(task, "dst", wanted->dst, n_bytes, true, &transfer->dst);
    transfer->src = src;
    if (code == ACL_SUCCESS)
        *out = task;
    else
        task_release(task);
    return code;
}

static int device_of(const struct operand *operand) {
    const struct block *block = operand->block;
    for (size_t i = 0; i < block->n_mappings; i++)
        if ((uintptr_t)operand->address < block->mappings[i].range.end)
            return block->mappings[i].device;
    return block->origin.device;
}

/* A synchronous copy between two devices runs on whichever reaches the other. */
static aclError choose_device(struct task *task) {
    task->device = ON_HOST;
    ACL_TRY(checker_locate(task, task->call));
    if (task->n_operands < 2)
        return ACL_SUCCESS;
    int from = device_of(&task->operands[0]), to = device_of(&task->operands[1]);
    if (from != ON_HOST && to != ON_HOST)
        task->device = device_reaches(to, from) ? to : from;
    return ACL_SUCCESS;
}

static aclError run_on_host(struct task *task) {
    bool must_retry;
    do {
        ACL_TRY(choose_device(task));
        ACL_TRY(checker_admit(&task, 1, NULL, &must_retry, task->call));
    } while (must_retry);
    lock_drop();
    task_run(task);
    lock_take();
    return ACL_SUCCESS;
}

static aclError transfer_now(const struct transfer *transfer, const char *call) {
    struct context *context;
    struct task *task;
    ACL_TRY(device_current_context(&context, call));
    ACL_TRY(capture_forbid_on_thread(call));
    if (transfer->n_bytes == 0)
        return ACL_SUCCESS;
    ACL_TRY(create_task(transfer, false, &task, call));
    aclError code = run_on_host(task);
    task_release(task);
    return code;
}

static aclError warn_of_async(const struct transfer *transfer, const char *call) {
    const void *src = transfer->src, *dst = transfer->dst;
    if (is_pageable(src) || is_pageable(dst))
        return npu_warning(ACL_ERROR_RT_PARAM_INVALID, "pageable-copy", call,
                           "`%s` at %p is pageable, so the call waits for the stream; get host "
                           "memory from aclrtMallocHost",
                           is_pageable(src) ? "src" : "dst", is_pageable(src) ? src : dst);
    if (is_on_device(src) && is_on_device(dst) &&
        ((uintptr_t)src | (uintptr_t)dst) % ASYNC_ALIGNMENT != 0)
        return npu_warning(ACL_ERROR_RT_PARAM_INVALID, "misaligned-copy", call,
                           "`src` is %p and `dst` is %p; between device addresses, both must be "
                           "multiples of %d",
                           src, dst, ASYNC_ALIGNMENT);
    return ACL_SUCCESS;
}

static aclError transfer_on_stream(const struct transfer *transfer, aclrtStream handle,
                                   const char *call) {
    struct stream *stream;
    struct task *task;
    ACL_TRY(stream_find(handle, STREAM_TRANSFER, &stream, call));
    if (transfer->n_bytes == 0)
        return ACL_SUCCESS;
    bool is_recorded = stream->capture || stream->update;
    if (is_recorded && is_pageable(transfer->dst)) {
        ACL_TRY(capture_forbid_on_stream(stream, call));
        return finding_error(ACL_ERROR_RT_STREAM_CAPTURED, "capture-sync", call,
                             "a graph cannot write to pageable memory");
    }
    ACL_TRY(warn_of_async(transfer, call));
    ACL_TRY(create_task(transfer, is_recorded && is_pageable(transfer->src), &task, call));
    ACL_TRY(submit_task(handle, STREAM_TRANSFER, task));
    if (!is_recorded && (is_pageable(transfer->src) || is_pageable(transfer->dst)))
        return stream_synchronize(&stream->clock, call);
    return ACL_SUCCESS;
}

static aclError check_target(const void *dst, size_t max_count, size_t count, const char *call) {
    if (count > max_count)
        return finding_error(ACL_ERROR_INVALID_PARAM, "copy-size", call,
                             "the count is %zu bytes, but the destination is said to hold %zu",
                             count, max_count);
    if (count > 0 && !dst)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call, "`dst` is NULL");
    return ACL_SUCCESS;
}

static aclError check_copy(const void *dst, size_t dst_max, const void *src, size_t count,
                           aclrtMemcpyKind kind, const char *call) {
    if ((unsigned)kind >= COUNT_OF(kinds))
        return finding_error(ACL_ERROR_INVALID_PARAM, "copy-kind", call, "%d is no kind of copy",
                             (int)kind);
    ACL_TRY(check_target(dst, dst_max, count, call));
    if (count == 0)
        return ACL_SUCCESS;
    if (!src)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call, "`src` is NULL");
    if (kinds[kind].is_from_device != is_on_device(src) ||
        kinds[kind].is_to_device != is_on_device(dst))
        return finding_error(ACL_ERROR_INVALID_PARAM, "copy-kind", call,
                             "the kind is %s, but `src` (%p) is %s memory and `dst` (%p) is %s "
                             "memory",
                             kinds[kind].name, src, is_on_device(src) ? "device" : "host", dst,
                             is_on_device(dst) ? "device" : "host");
    uintptr_t from = (uintptr_t)src, to = (uintptr_t)dst;
    if (kind == ACL_MEMCPY_DEVICE_TO_DEVICE && (from < to ? to - from : from - to) < count)
        return npu_warning(
            ACL_ERROR_RT_PARAM_INVALID, "copy-overlap", call,
            "the %zu bytes at `src` (%p) overlap those at `dst` (%p); copy through another buffer",
            count, src, dst);
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void *dst, size_t dst_max, const void *src, size_t count,
                     aclrtMemcpyKind kind) {
    ENTER(__func__);
    ACL_TRY(check_copy(dst, dst_max, src, count, kind, __func__));
    return transfer_now(&(struct transfer){dst, src, count}, __func__);
}

aclError aclrtMemcpyAsync(void *dst, size_t dst_max, const void *src, size_t count,
                          aclrtMemcpyKind kind, aclrtStream stream) {
    ENTER(__func__);
    ACL_TRY(check_copy(dst, dst_max, src, count, kind, __func__));
    return transfer_on_stream(&(struct transfer){dst, src, count}, stream, __func__);
}

aclError aclrtMemset(void *address, size_t max_count, int32_t value, size_t count) {
    ENTER(__func__);
    ACL_TRY(check_target(address, max_count, count, __func__));
    return transfer_now(&(struct transfer){address, NULL, count, value}, __func__);
}

aclError aclrtMemsetAsync(void *address, size_t max_count, int32_t value, size_t count,
                          aclrtStream stream) {
    ENTER(__func__);
    ACL_TRY(check_target(address, max_count, count, __func__));
    return transfer_on_stream(&(struct transfer){address, NULL, count, value}, stream, __func__);
}
