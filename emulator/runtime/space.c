#include "space.h"

#include "base/buf.h"
#include "base/system.h"
#include "settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    N_REMEMBERED = 1024
};

/* ThreadSanitizer leaves a program little address space. */
#if defined(__SANITIZE_THREAD__)
#define MAX_HALF_BYTES ((size_t)1 << 36)
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define MAX_HALF_BYTES ((size_t)1 << 36)
#endif
#endif
#ifndef MAX_HALF_BYTES
#define MAX_HALF_BYTES ((size_t)1 << 43)
#endif

static char *base;
static _Atomic size_t half_bytes; /* zero until `base` is set */
static size_t page_bytes;

static struct entry {
    size_t start, end; /* offsets in a half; the end includes a gap */
    struct block *block;
} * entries;
static size_t n_entries, capacity, next_offset;
static uint64_t n_allocated, n_freed;

static struct {
    struct block block;
    const char *call;
} freed[N_REMEMBERED];

/* A client may reserve addresses for all of a device's memory, and several times over. */
static bool map_space(void) {
    size_t wanted = 32 * npu_settings()->n_devices * settings_get()->memory_bytes;
    size_t n_bytes = (size_t)1 << 36;
    while (n_bytes < wanted && n_bytes < MAX_HALF_BYTES)
        n_bytes *= 2;
    for (; n_bytes >= (size_t)1 << 26; n_bytes /= 2) {
        size_t n_mapped = 2 * n_bytes + HUGE_PAGE_BYTES;
        char *mapped =
            mmap(NULL, n_mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (mapped == MAP_FAILED)
            continue;
        char *aligned = mapped + (round_up((uintptr_t)mapped, HUGE_PAGE_BYTES) - (uintptr_t)mapped);
        if (mprotect(aligned + n_bytes, n_bytes, PROT_READ | PROT_WRITE) != 0) {
            munmap(mapped, n_mapped);
            continue;
        }
        madvise(mapped, n_mapped, MADV_DONTDUMP);
        base = aligned;
        half_bytes = n_bytes;
        page_bytes = (size_t)sysconf(_SC_PAGESIZE);
        return true;
    }
    return false;
}

void *npu_host_address(const void *address) {
    return address ? (char *)address + half_bytes : NULL;
}

/* The index of the first entry that ends after the offset. */
static size_t first_ending_after(size_t offset) {
    size_t low = 0, high = n_entries;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (entries[middle].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Finds the first hole from `offset` on, and the index that its entry would have. */
static bool find_hole(size_t offset, size_t n_bytes, size_t alignment, size_t *start,
                      size_t *index) {
    for (*index = first_ending_after(offset);; offset = entries[(*index)++].end) {
        *start = round_up((uintptr_t)base + offset, alignment) - (uintptr_t)base;
        if (*start + n_bytes <= (*index < n_entries ? entries[*index].start : half_bytes))
            return true;
        if (*index == n_entries)
            return false;
    }
}

static aclError place_block(struct block *block, size_t alignment) {
    if (!base && !map_space())
        return finding_no_memory(block->call);
    bool is_huge = block->n_bytes >= HUGE_PAGE_BYTES;
    size_t n_bytes = round_up(block->n_bytes, page_bytes) + page_bytes, start, index;
    alignment = max_size(alignment, is_huge ? HUGE_PAGE_BYTES : page_bytes);
    if (block->n_bytes > half_bytes || alignment > half_bytes ||
        !(find_hole(next_offset, n_bytes, alignment, &start, &index) ||
          find_hole(0, n_bytes, alignment, &start, &index)))
        return finding_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "out-of-memory", block->call,
                             "the emulator's %s of addresses have no room for %s more",
                             human_size(half_bytes).text, human_size(block->n_bytes).text);
    block->address = base + start + (block->kind == BLOCK_PINNED ? half_bytes : 0);
    bool is_filled_lazily = block->kind == BLOCK_DEVICE || block->kind == BLOCK_PHYSICAL;
    if (!ARRAY_RESERVE(entries, capacity, n_entries + 1) ||
        (is_filled_lazily && !ranges_add(&block->unfilled, block_range(block))))
        return finding_no_memory(block->call);
    memmove(entries + index + 1, entries + index, (n_entries++ - index) * sizeof *entries);
    entries[index] = (struct entry){start, start + n_bytes, block};
    next_offset = start + n_bytes;
    if (is_huge)
        madvise(base + half_bytes + start, n_bytes - page_bytes, MADV_HUGEPAGE);
    return ACL_SUCCESS;
}

aclError space_allocate(enum block_kind kind, int device, size_t n_bytes, size_t alignment,
                        struct block **out, const char *call) {
    if (device != ON_HOST)
        ACL_TRY(device_take_memory(device, n_bytes, call));
    struct block *block = malloc(sizeof *block);
    if (block)
        *block = (struct block){.kind = kind, .n_bytes = n_bytes, .call = call};
    aclError code = block ? place_block(block, alignment) : finding_no_memory(call);
    if (code != ACL_SUCCESS) {
        if (device != ON_HOST)
            device_return_memory(device, n_bytes);
        free(block);
        return code;
    }
    block->serial = ++n_allocated;
    block->origin = device == ON_HOST ? (struct origin){ON_HOST} : device_origin(device);
    *out = block;
    return ACL_SUCCESS;
}

static size_t offset_of(const void *address) {
    return ((uintptr_t)address - (uintptr_t)base) & (half_bytes - 1);
}

void space_free(struct block *block, const char *call) {
    size_t index = first_ending_after(offset_of(block->address));
    char *bytes = base + half_bytes + entries[index].start;
    size_t n_bytes = entries[index].end - entries[index].start;
    madvise(bytes, n_bytes, MADV_DONTNEED);
    if (block->n_bytes >= HUGE_PAGE_BYTES) /* a new mapping forgets the advice, and merges again */
        (void)mmap(bytes, n_bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
    madvise(bytes, n_bytes, MADV_DONTDUMP);
    memmove(entries + index, entries + index + 1, (--n_entries - index) * sizeof *entries);
    if (block->origin.device != ON_HOST)
        device_return_memory(block->origin.device, block->n_bytes);
    ranges_free(&block->unfilled);
    ranges_free(&block->nz);
    history_free(&block->history);
    free(block->mappings);
    block->mappings = NULL;
    freed[n_freed % N_REMEMBERED].block = *block;
    freed[n_freed++ % N_REMEMBERED].call = call;
    free(block);
}

enum place space_place(const void *address) {
    size_t half = half_bytes;
    if (half == 0)
        return PLACE_PAGEABLE;
    size_t distance = (uintptr_t)address - (uintptr_t)base;
    return distance < half ? PLACE_DEVICE : distance < 2 * half ? PLACE_PINNED : PLACE_PAGEABLE;
}

static bool holds(const struct block *block, const void *address) {
    return block->kind != BLOCK_PHYSICAL &&
           (uintptr_t)address - (uintptr_t)block->address < block->n_bytes;
}

struct block *space_find(const void *address) {
    size_t index = first_ending_after(offset_of(address));
    return index < n_entries && holds(entries[index].block, address) ? entries[index].block : NULL;
}

const struct block *space_find_freed(const void *address, const char **freeing_call) {
    for (uint64_t age = 1; age <= n_freed && age <= N_REMEMBERED; age++) {
        size_t i = (n_freed - age) % N_REMEMBERED;
        if (holds(&freed[i].block, address)) {
            *freeing_call = freed[i].call;
            return &freed[i].block;
        }
    }
    return NULL;
}

uint64_t space_epoch(void) {
    return n_freed + 1;
}

struct block *space_next(size_t *cursor) {
    return *cursor < n_entries ? entries[(*cursor)++].block : NULL;
}

struct block_name block_name(const struct block *block) {
    struct block_name name;
    char device[24] = "";
    if (block->origin.device != ON_HOST)
        snprintf(device, sizeof device, " on npu%d", block->origin.device);
    snprintf(name.text, sizeof name.text, "allocation %" PRIu64 " (%zu bytes at %p%s, from %s)",
             block->serial, block->n_bytes, (void *)block->address, device, block->call);
    return name;
}
