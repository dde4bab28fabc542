/* toolchain: turns C into loaded machine code, with the system's compiler and a cache on disk.
 *
 * An object's name is a digest of its source, its flags and the compiler. It appears by a rename,
 * so any number of processes can share the cache, and it ends with a digest of itself, so a damaged
 * one is built again and never loaded. Anything in the cache may be deleted at any time. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct toolchain_job {
    const struct buf *source;
    size_t n_lanes;
    const char *compiler, *cache_folder; /* NULL: the default */
};

/* A zeroed struct has nothing loaded. */
struct toolchain_object {
    void *library, *entry;
    char *path;
};

/* Unload the object whether or not this succeeds. */
isotile_status toolchain_load(const struct toolchain_job *job, struct toolchain_object *object,
                              isotile_error *err);
void toolchain_unload(struct toolchain_object *object);
