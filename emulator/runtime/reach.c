#include "reach.h"

#include "contents.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    GRAIN_BYTES = 64 << 10 /* that one look-up serves; a mapping is whole grains */
};

static PRINTF_LIKE(3, 4) bool refuse(struct reach *reach, const char *rule, const char *format,
                                     ...) {
    if (reach->rule)
        return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reach->reason, sizeof reach->reason, format, arguments);
    va_end(arguments);
    reach->rule = rule;
    return false;
}

static bool check_owner(struct reach *reach, const struct block *block, int owner) {
    return device_reaches(reach->device, owner) ||
           refuse(reach, "peer-access",
                  "they are on npu%d, in %s; call aclrtDeviceEnablePeerAccess(%d) on npu%d first",
                  owner, block_name(block).text, owner, reach->device);
}

static bool check_mapped(struct reach *reach, const struct block *block, struct range rest) {
    for (size_t i = 0; i < block->n_mappings && rest.start < rest.end; i++) {
        const struct mapping *mapping = &block->mappings[i];
        if (mapping->range.start <= rest.start && rest.start < mapping->range.end) {
            if (!check_owner(reach, block, mapping->device))
                return false;
            rest.start = mapping->range.end;
        }
    }
    return rest.start >= rest.end ||
           refuse(reach, "unmapped", "nothing is mapped at byte %zu of %s",
                  rest.start - (uintptr_t)block->address, block_name(block).text);
}

static bool refuse_address(struct reach *reach, const void *address) {
    const char *freeing_call;
    const struct block *freed = space_find_freed(address, &freeing_call);
    if (freed)
        return refuse(reach, "use-after-free", "they are in %s, which %s has freed",
                      block_name(freed).text, freeing_call);
    return refuse(reach, "bad-address", "%p is %s", address,
                  space_place(address) == PLACE_DEVICE
                      ? "in no live allocation"
                      : "not device memory; get that from aclrtMalloc");
}

static bool admit(struct reach *reach, const void *address, struct range range) {
    struct block *block = space_find(address);
    if (!block || block->kind == BLOCK_PINNED)
        return refuse_address(reach, address);
    struct range whole = block_range(block);
    if (range.end > whole.end)
        return refuse(reach, "out-of-range", "they are bytes %zu to %zu of %s, beyond its end",
                      range.start - whole.start, range.end - 1 - whole.start,
                      block_name(block).text);
    if (!(block->kind == BLOCK_RESERVED ? check_mapped(reach, block, range)
                                        : check_owner(reach, block, block->origin.device)))
        return false;
    range.start = max_size(range.start / GRAIN_BYTES * GRAIN_BYTES, whole.start);
    range.end = min_size(round_up(range.end, GRAIN_BYTES), whole.end);
    contents_prepare(block, range, false);
    ranges_add(&reach->checked, range); /* without memory, it is only looked up again */
    return true;
}

void *reach_bytes(void *context, uint64_t address, size_t n_bytes) {
    struct reach *reach = context;
    const void *pointer = (const void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    struct range range = {address, address + max_size(n_bytes, 1)};
    bool is_admitted = ranges_cover(&reach->checked, range);
    if (!is_admitted) {
        lock_take();
        is_admitted = admit(reach, pointer, range);
        lock_drop();
    }
    return is_admitted ? npu_host_address(pointer) : NULL;
}
