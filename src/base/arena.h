/* arena: memory for things that die together. A zeroed struct is an empty arena.
 * Allocations are zeroed, aligned for any standard type, and NULL when memory or the arena's
 * limit runs out. One thread at a time. */
#pragma once

#include "base/util.h"

struct arena {
    struct arena_block *newest;
    size_t total_bytes;
    size_t limit_bytes; /* 0: none */
};

void *arena_alloc(struct arena *arena, size_t n_bytes);
void *arena_array(struct arena *arena, size_t n_items, size_t item_bytes);

/* A copy of the bytes, followed by a NUL. */
char *arena_copy(struct arena *arena, const void *bytes, size_t n_bytes);

/* Releases every allocation. The arena can be used again. */
void arena_free(struct arena *arena);
