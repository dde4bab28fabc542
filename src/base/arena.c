#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 64 << 10
};

struct arena_block {
    struct arena_block *older;
    size_t used, capacity;
    alignas(max_align_t) char data[];
};

static struct arena_block *add_block(struct arena *arena, size_t n_bytes) {
    bool is_large = n_bytes > BLOCK_BYTES / 4;
    size_t capacity = is_large ? n_bytes : BLOCK_BYTES;
    if (arena->limit_bytes && arena->total_bytes + capacity > arena->limit_bytes)
        return NULL;
    struct arena_block *block = calloc(1, sizeof *block + capacity);
    if (!block)
        return NULL;
    block->capacity = capacity;
    arena->total_bytes += capacity;
    /* A large allocation goes behind the newest block, whose free room stays in use. */
    struct arena_block **link = is_large && arena->newest ? &arena->newest->older : &arena->newest;
    block->older = *link;
    *link = block;
    return block;
}

void *arena_alloc(struct arena *arena, size_t n_bytes) {
    if (n_bytes > SIZE_MAX / 4)
        return NULL;
    n_bytes = round_up(n_bytes, alignof(max_align_t));
    struct arena_block *block = arena->newest;
    if (!block || block->capacity - block->used < n_bytes)
        block = add_block(arena, n_bytes);
    if (!block)
        return NULL;
    block->used += n_bytes;
    return block->data + block->used - n_bytes;
}

void *arena_array(struct arena *arena, size_t n_items, size_t item_bytes) {
    size_t n_bytes;
    return checked_mul(n_items, item_bytes, &n_bytes) ? arena_alloc(arena, n_bytes) : NULL;
}

char *arena_copy(struct arena *arena, const void *bytes, size_t n_bytes) {
    char *copy = n_bytes < SIZE_MAX ? arena_alloc(arena, n_bytes + 1) : NULL;
    if (copy && n_bytes)
        memcpy(copy, bytes, n_bytes);
    return copy;
}

void arena_free(struct arena *arena) {
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
    arena->total_bytes = 0;
}
