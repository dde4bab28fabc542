#include "memory.h"

#include "base/system.h"
#include "capture.h"
#include "checker.h"
#include "pointer.h"

enum {
    PADDING_BYTES = 32,
    ALIGNMENT = 512,
    LARGE_BYTES = 64 << 20 /* from which pinned memory is worth asking the system about */
};

static const char *const freeing_calls[] = {
    [BLOCK_DEVICE] = "aclrtFree",
    [BLOCK_PINNED] = "aclrtFreeHost",
    [BLOCK_RESERVED] = "aclrtReleaseMemAddress",
    [BLOCK_PHYSICAL] = "aclrtFreePhysical",
};

static aclError find_start(const void *address, enum block_kind kind, struct block **out,
                           const char *call) {
    const aclError code = ACL_ERROR_RT_PARAM_INVALID;
    const char *freeing_call;
    if (!address)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-free", call, "the address is NULL");
    struct block *block = *out = space_find(address);
    const struct block *freed = block ? NULL : space_find_freed(address, &freeing_call);
    if (freed)
        return finding_error(code, "double-free", call, "%s has already freed %s", freeing_call,
                             block_name(freed).text);
    if (!block)
        return finding_error(code, "bad-free", call, "%p is in no live allocation", address);
    if (block->kind != kind)
        return finding_error(code, "bad-free", call, "%s must be freed by %s",
                             block_name(block).text, freeing_calls[block->kind]);
    if (block->address != address)
        return finding_error(code, "bad-free", call, "%p is inside %s, and not its start", address,
                             block_name(block).text);
    if (device_was_reset(block->origin))
        return device_check_origin(block->origin, block_name(block).text, call);
    return ACL_SUCCESS;
}

aclError memory_find_idle(const void *address, enum block_kind kind, struct block **block,
                          const char *call) {
    ACL_TRY(capture_warn_of_memory(call));
    bool must_retry;
    do {
        ACL_TRY(find_start(address, kind, block, call));
        ACL_TRY(checker_settle(*block, block_range(*block), &must_retry, call));
    } while (must_retry);
    return ACL_SUCCESS;
}

static aclError free_block(const void *address, enum block_kind kind, const char *call) {
    struct block *block;
    ACL_TRY(memory_find_idle(address, kind, &block, call));
    space_free(block, call);
    return ACL_SUCCESS;
}

static aclError check_request(void **address, size_t size, const char *call) {
    ACL_TRY(pointer_check(address, sizeof *address, true, "address", call));
    *address = NULL;
    if (size == 0)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call, "the size is zero");
    return capture_warn_of_memory(call);
}

static aclError allocate(void **address, size_t size, size_t n_extra_bytes,
                         aclrtMemMallocPolicy policy, const char *call) {
    struct context *context;
    struct block *block;
    ACL_TRY(check_request(address, size, call));
    ACL_TRY(device_current_context(&context, call));
    if ((unsigned)policy > ACL_MEM_MALLOC_NORMAL_ONLY_P2P)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call, "%d is no policy",
                             (int)policy);
    if (size < SIZE_MAX / 2)
        size = round_up(size, PADDING_BYTES) + n_extra_bytes;
    ACL_TRY(space_allocate(BLOCK_DEVICE, context->origin.device, size, ALIGNMENT, &block, call));
    *address = block->address;
    return ACL_SUCCESS;
}

aclError aclrtMalloc(void **address, size_t size, aclrtMemMallocPolicy policy) {
    ENTER(__func__);
    return allocate(address, size, PADDING_BYTES, policy, __func__);
}

aclError aclrtMallocAlign32(void **address, size_t size, aclrtMemMallocPolicy policy) {
    ENTER(__func__);
    return allocate(address, size, 0, policy, __func__);
}

aclError aclrtFree(void *address) {
    ENTER(__func__);
    return free_block(address, BLOCK_DEVICE, __func__);
}

aclError aclrtMallocHost(void **address, size_t size) {
    ENTER(__func__);
    struct block *block;
    ACL_TRY(check_request(address, size, __func__));
    if (size >= LARGE_BYTES && size > system_available_memory())
        return finding_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "out-of-memory", __func__,
                             "the host does not have %s to pin", human_size(size).text);
    ACL_TRY(space_allocate(BLOCK_PINNED, ON_HOST, size, ALIGNMENT, &block, __func__));
    *address = block->address;
    return ACL_SUCCESS;
}

aclError aclrtFreeHost(void *address) {
    ENTER(__func__);
    return free_block(address, BLOCK_PINNED, __func__);
}
