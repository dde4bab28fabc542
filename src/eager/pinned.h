/* pinned: the process's cache of pinned host memory. Any thread may call it. */
#pragma once

#include "runtime/allocator.h"

/* Some device's context must be current. */
isotile_status pinned_acquire(size_t n_bytes, struct block **block, isotile_error *err);
void pinned_trim(void);

/* At the exit, with no work pending: frees all, also what is in use. */
void pinned_free_all(void);
