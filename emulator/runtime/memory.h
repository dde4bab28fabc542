/* memory: the calls that allocate and free a block. */
#pragma once

#include "space.h"

/* Finds the block of this kind that starts at `address`, once no work uses it any more. It may
 * drop the lock meanwhile. */
aclError memory_find_idle(const void *address, enum block_kind kind, struct block **block,
                          const char *call);
