/* Virtual memory. The bytes of physical memory move to where it is mapped, and back again, so each
 * can be mapped at one address at a time. */
#include "base/buf.h"
#include "capture.h"
#include "checker.h"
#include "contents.h"
#include "handle.h"
#include "memory.h"
#include "pointer.h"

#include <stdlib.h>
#include <string.h>

enum {
    GRANULE_BYTES = 2 << 20
};

static const aclError refused = ACL_ERROR_RT_PARAM_INVALID;

struct physical {
    struct block *home;
    struct ranges mapped; /* the parts of that which are elsewhere */
    bool is_freed;        /* it then lasts until its last mapping ends */
};

static aclError check_granular(size_t value, bool may_be_zero, const char *name, const char *call) {
    if (value % GRANULE_BYTES != 0 || (value == 0 && !may_be_zero))
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call,
                             "the %s is %#zx, but must be a %smultiple of the granularity, 2 MiB",
                             name, value, may_be_zero ? "" : "positive ");
    return ACL_SUCCESS;
}

static aclError check_properties(const aclrtPhysicalMemProp *prop, const char *call) {
    ACL_TRY(pointer_check(prop, sizeof *prop, false, "prop", call));
    if (prop->location.type != ACL_MEM_LOCATION_TYPE_DEVICE)
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", call,
                             "the location's type must be ACL_MEM_LOCATION_TYPE_DEVICE");
    return device_check_id(prop->location.id, call);
}

aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp *prop,
                                          aclrtMemGranularityOptions option UNUSED,
                                          size_t *granularity) {
    ENTER(__func__);
    ACL_TRY(check_properties(prop, __func__));
    ACL_TRY(POINTER_CHECK_OUTPUT(granularity));
    *granularity = GRANULE_BYTES;
    return ACL_SUCCESS;
}

/* Clients ask for as much as is free, which need not be whole granules. `expected` is a hint. */
aclError aclrtReserveMemAddress(void **address, size_t size, size_t alignment,
                                void *expected UNUSED, uint64_t flags UNUSED) {
    ENTER(__func__);
    struct block *block;
    ACL_TRY(POINTER_CHECK_OUTPUT(address));
    *address = NULL;
    if (size == 0 || (alignment & (alignment - 1)))
        return finding_error(ACL_ERROR_INVALID_PARAM, "bad-argument", __func__,
                             "the size must be positive, and the alignment zero or a power of two");
    ACL_TRY(capture_warn_of_memory(__func__));
    if (size < SIZE_MAX / 2)
        size = round_up(size, GRANULE_BYTES);
    ACL_TRY(space_allocate(BLOCK_RESERVED, ON_HOST, size, alignment, &block, __func__));
    *address = block->address;
    return ACL_SUCCESS;
}

aclError aclrtReleaseMemAddress(void *address) {
    ENTER(__func__);
    struct block *block;
    ACL_TRY(memory_find_idle(address, BLOCK_RESERVED, &block, __func__));
    if (block->n_mappings > 0)
        return finding_error(refused, "bad-free", __func__,
                             "%s still has %zu mappings from aclrtMapMem; unmap them first",
                             block_name(block).text, block->n_mappings);
    space_free(block, __func__);
    return ACL_SUCCESS;
}

static void free_if_unused(struct physical *physical, const char *call) {
    if (!physical->is_freed || physical->mapped.n > 0)
        return;
    space_free(physical->home, call);
    ranges_free(&physical->mapped);
    free(physical);
}

aclError aclrtMallocPhysical(aclrtDrvMemHandle *handle, size_t size,
                             const aclrtPhysicalMemProp *prop, uint64_t flags UNUSED) {
    ENTER(__func__);
    struct block *home;
    ACL_TRY(POINTER_CHECK_OUTPUT(handle));
    *handle = NULL;
    ACL_TRY(check_properties(prop, __func__));
    ACL_TRY(check_granular(size, false, "size", __func__));
    ACL_TRY(capture_warn_of_memory(__func__));
    ACL_TRY(space_allocate(BLOCK_PHYSICAL, (int)prop->location.id, size, 0, &home, __func__));
    struct physical *physical = calloc(1, sizeof *physical);
    *handle = physical ? handle_create(HANDLE_PHYSICAL, physical) : NULL;
    if (!*handle) {
        free(physical);
        space_free(home, __func__);
        return finding_no_memory(__func__);
    }
    physical->home = home;
    return ACL_SUCCESS;
}

static aclError find_physical(aclrtDrvMemHandle handle, struct physical **physical,
                              const char *call) {
    *physical = handle_find(HANDLE_PHYSICAL, handle, call);
    if (!*physical)
        return ACL_ERROR_RT_INVALID_HANDLE;
    ACL_TRY(capture_warn_of_memory(call));
    return device_check_origin((*physical)->home->origin, "the physical memory", call);
}

aclError aclrtFreePhysical(aclrtDrvMemHandle handle) {
    ENTER(__func__);
    struct physical *physical;
    ACL_TRY(find_physical(handle, &physical, __func__));
    handle_destroy(handle, __func__);
    physical->is_freed = true;
    free_if_unused(physical, __func__);
    return ACL_SUCCESS;
}

/* Finds the reservation around an address, and its first mapping that ends after that. */
static aclError find_reservation(const void *address, struct block **block, size_t *index,
                                 const char *call) {
    *block = space_find(address);
    if (!*block || (*block)->kind != BLOCK_RESERVED)
        return finding_error(refused, "bad-address", call,
                             "%p is not among the addresses from aclrtReserveMemAddress", address);
    for (*index = 0; *index < (*block)->n_mappings; ++*index)
        if ((*block)->mappings[*index].range.end > (uintptr_t)address)
            break;
    return ACL_SUCCESS;
}

static struct range home_range(const struct mapping *mapping) {
    uintptr_t start = (uintptr_t)mapping->physical->home->address + mapping->offset;
    return (struct range){start, start + (mapping->range.end - mapping->range.start)};
}

aclError aclrtMapMem(void *address, size_t size, size_t offset, aclrtDrvMemHandle handle,
                     uint64_t flags UNUSED) {
    ENTER(__func__);
    struct physical *physical;
    struct block *block;
    size_t index;
    uintptr_t start = (uintptr_t)address;
    ACL_TRY(find_physical(handle, &physical, __func__));
    ACL_TRY(find_reservation(address, &block, &index, __func__));
    ACL_TRY(check_granular(start, false, "address", __func__));
    ACL_TRY(check_granular(size, false, "size", __func__));
    ACL_TRY(check_granular(offset, true, "offset", __func__));
    struct block *home = physical->home;
    if (size > block_range(block).end - start || offset > home->n_bytes ||
        size > home->n_bytes - offset)
        return finding_error(refused, "out-of-range", __func__,
                             "%zu bytes from byte %zu of %s do not fit at %p in %s", size, offset,
                             block_name(home).text, address, block_name(block).text);

    struct mapping mapping = {{start, start + size}, physical, offset, home->origin.device};
    struct range part;
    if (index < block->n_mappings && block->mappings[index].range.start < mapping.range.end)
        return finding_error(refused, "bad-argument", __func__,
                             "a part of the %zu bytes at %p is already mapped", size, address);
    if (ranges_first_within(&physical->mapped, home_range(&mapping), &part))
        return finding_error(refused, "bad-argument", __func__,
                             "%s is already mapped, and the emulator cannot map it twice",
                             block_name(home).text);
    if (!ARRAY_RESERVE(block->mappings, block->mapping_capacity, block->n_mappings + 1) ||
        !ranges_add(&physical->mapped, home_range(&mapping)))
        return finding_no_memory(__func__);
    memmove(block->mappings + index + 1, block->mappings + index,
            (block->n_mappings++ - index) * sizeof mapping);
    block->mappings[index] = mapping;
    contents_move(block, start, home, home_range(&mapping));
    return ACL_SUCCESS;
}

aclError aclrtUnmapMem(void *address) {
    ENTER(__func__);
    struct block *block;
    size_t index;
    bool must_retry;
    ACL_TRY(capture_warn_of_memory(__func__));
    do {
        ACL_TRY(find_reservation(address, &block, &index, __func__));
        if (index == block->n_mappings || block->mappings[index].range.start != (uintptr_t)address)
            return finding_error(refused, "bad-free", __func__,
                                 "no mapping from aclrtMapMem starts at %p in %s", address,
                                 block_name(block).text);
        ACL_TRY(checker_settle(block, block->mappings[index].range, &must_retry, __func__));
    } while (must_retry);

    struct mapping mapping = block->mappings[index];
    if (!ranges_remove(&mapping.physical->mapped, home_range(&mapping)))
        return finding_no_memory(__func__);
    memmove(block->mappings + index, block->mappings + index + 1,
            (--block->n_mappings - index) * sizeof mapping);
    contents_move(mapping.physical->home, home_range(&mapping).start, block, mapping.range);
    free_if_unused(mapping.physical, __func__);
    return ACL_SUCCESS;
}
