/* space: the addresses of all devices and of pinned memory, and the blocks that occupy them.
 *
 * The space has two halves. The lower one is inaccessible, and device addresses point into it. The
 * upper one holds the bytes, at a constant distance, and pinned addresses point straight into it.
 * It is always mapped, so even work on freed memory cannot crash. Addresses are handed out in a
 * circle, so that a stale one stays invalid for as long as possible. */
#pragma once

#include "history.h"

enum block_kind {
    BLOCK_DEVICE,
    BLOCK_PINNED,
    BLOCK_RESERVED, /* addresses, into which physical memory is mapped */
    BLOCK_PHYSICAL  /* where that keeps its contents while it is not mapped */
};

struct mapping {
    struct range range;
    struct physical *physical;
    size_t offset; /* in that */
    int device;
};

struct block {
    enum block_kind kind;
    char *address; /* the client's */
    size_t n_bytes;
    uint64_t serial;
    const char *call;         /* that made it */
    struct origin origin;     /* whose device is ON_HOST unless it takes a device's memory */
    struct ranges unfilled;   /* what should read as 0xFF, but has not been touched yet */
    struct ranges nz;         /* what is tagged as being in the NZ format */
    struct mapping *mappings; /* by address */
    size_t n_mappings, mapping_capacity;
    struct history history;
};

static inline struct range block_range(const struct block *block) {
    return (struct range){(uintptr_t)block->address, (uintptr_t)block->address + block->n_bytes};
}

/* For messages. Use as `block_name(block).text`. */
struct block_name {
    char text[128];
};
struct block_name block_name(const struct block *block);

/* The block is charged to the device, unless that is ON_HOST. */
aclError space_allocate(enum block_kind kind, int device, size_t n_bytes, size_t alignment,
                        struct block **block, const char *call);
void space_free(struct block *block, const char *call);

enum place {
    PLACE_DEVICE,
    PLACE_PINNED,
    PLACE_PAGEABLE /* anywhere outside the space */
};

/* Any thread may call this one, without the lock. */
enum place space_place(const void *address);

/* The live block around an address, or NULL. */
struct block *space_find(const void *address);

/* A block around the address that was freed lately, for its name; or NULL. */
const struct block *space_find_freed(const void *address, const char **freeing_call);

/* Changes whenever a block is freed. It is never zero. */
uint64_t space_epoch(void);

/* Walks the live blocks, from a cursor of zero, and ends with NULL. */
struct block *space_next(size_t *cursor);
