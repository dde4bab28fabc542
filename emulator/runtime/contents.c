#include "contents.h"

#include <string.h>
#include <sys/mman.h>

enum {
    CHUNK_BYTES = 64 << 10, /* a multiple of any page size */
    FILL = 0xff
};

static char *bytes_at(const struct block *block, uintptr_t address) {
    return (char *)npu_host_address(block->address) + (address - (uintptr_t)block->address);
}

static void fill_unfilled(const struct block *block, struct range range) {
    for (struct range part; ranges_first_within(&block->unfilled, range, &part);
         range.start = part.end)
        memset(bytes_at(block, part.start), FILL, part.end - part.start);
}

static void mark_filled(struct block *block, struct range range) {
    if (ranges_remove(&block->unfilled, range))
        return;
    /* Without memory to split a range in two, fill all that follows. */
    uintptr_t end = block_range(block).end;
    fill_unfilled(block, (struct range){range.end, end});
    ranges_remove(&block->unfilled, (struct range){range.start, end});
}

void contents_prepare(struct block *block, struct range range, bool is_overwritten) {
    struct range part;
    if (block->unfilled.n == 0 || !ranges_first_within(&block->unfilled, range, &part))
        return;
    struct range chunks = {range.start / CHUNK_BYTES * CHUNK_BYTES,
                           round_up(range.end, CHUNK_BYTES)};
    if (is_overwritten) {
        fill_unfilled(block, (struct range){chunks.start, range.start});
        fill_unfilled(block, (struct range){range.end, chunks.end});
    } else {
        fill_unfilled(block, chunks);
    }
    mark_filled(block, chunks);
}

void contents_move(struct block *to, uintptr_t to_start, struct block *from, struct range range) {
    uintptr_t shift = to_start - range.start;
    struct range target = {to_start, range.end + shift}, part;
    mark_filled(to, target);
    for (struct range rest = range; rest.start < rest.end; rest.start = part.end) {
        if (!ranges_first_within(&from->unfilled, rest, &part))
            part = (struct range){rest.end, rest.end};
        memcpy(bytes_at(to, rest.start + shift), bytes_at(from, rest.start),
               part.start - rest.start);
        if (part.start < part.end &&
            !ranges_add(&to->unfilled, (struct range){part.start + shift, part.end + shift}))
            memset(bytes_at(to, part.start + shift), FILL, part.end - part.start);
    }
    for (struct range rest = range; ranges_first_within(&from->nz, rest, &part);
         rest.start = part.end)
        ranges_add(&to->nz, (struct range){part.start + shift, part.end + shift});
    ranges_remove(&from->nz, range);
    mark_filled(from, range);
    contents_set(bytes_at(from, range.start), 0, range.end - range.start);
}

void contents_set(void *bytes, int value, size_t n_bytes) {
    char *start = bytes;
    if ((unsigned char)value == 0 && n_bytes >= 4 * CHUNK_BYTES) {
        size_t n_before = round_up((uintptr_t)start, CHUNK_BYTES) - (uintptr_t)start;
        size_t n_whole = (n_bytes - n_before) / CHUNK_BYTES * CHUNK_BYTES;
        if (madvise(start + n_before, n_whole, MADV_DONTNEED) == 0) {
            memset(start, 0, n_before);
            start += n_before + n_whole;
            n_bytes -= n_before + n_whole;
        }
    }
    memset(start, value, n_bytes);
}
