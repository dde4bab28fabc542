/* binary: a loaded pipe program, which has one kernel. It does not change, and launches share it by
 * counting references, so it may be unloaded while they are queued or captured. */
#pragma once

#include "device.h"

#include <stdatomic.h>

struct parameter {
    size_t offset, n_bytes; /* among the packed arguments */
    const char *name;       /* of a pointer, with the kernel's, and never freed; otherwise NULL */
    bool is_written;        /* some store or atomic has an address that is computed from it */
};

struct binary {
    _Atomic size_t n_references;
    aclrtFuncHandle function;
    struct origin origin;
    struct tile_program *program;
    const char *name; /* of the kernel */
    struct parameter *parameters;
    size_t n_parameters, n_argument_bytes; /* to the end of the last */
};

/* Where the grid is, if it follows the arguments. */
static inline size_t binary_grid_offset(const struct binary *binary) {
    return round_up(binary->n_argument_bytes, sizeof(int32_t));
}

/* The binary of a function that is loaded on the device of the calling thread's context. */
aclError binary_find_to_launch(const void *function, struct binary **binary, const char *call);

/* These two need no lock. */
struct binary *binary_retain(struct binary *binary);
void binary_release(struct binary *binary);
