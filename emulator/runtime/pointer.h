/* pointer: whether the host can use a client's pointer. It asks the kernel, so a wild one is an
 * error and not a crash. Any thread may call it, without the lock. */
#pragma once

#include "finding.h"

aclError pointer_check(const void *address, size_t n_bytes, bool is_written, const char *name,
                       const char *call);

/* For an entry point's own arguments. */
#define POINTER_CHECK_OUTPUT(pointer)                                                              \
    pointer_check((pointer), sizeof *(pointer), true, #pointer, __func__)
