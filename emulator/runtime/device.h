/* device: the devices, with their memory budgets and peers, and the contexts on them. */
#pragma once

#include "acl/acl_rt.h"
#include "lock.h"

/* Where and when an object was made. */
struct origin {
    int device;
    uint64_t n_resets; /* of that device, by then */
};

struct context {
    aclrtContext handle;
    struct origin origin;
    aclrtStream default_stream; /* NULL until it is used */
    bool is_default;
};

aclError device_check_id(int64_t device, const char *call);
struct origin device_origin(int device);

bool device_was_reset(struct origin origin);

/* Warns if the device was reset since. `what` is the object's name. */
aclError device_check_origin(struct origin origin, const char *what, const char *call);
void device_note_reset(int device);

/* Whether work on `device` may touch the memory of `owner`. */
bool device_reaches(int device, int owner);

aclError device_take_memory(int device, size_t n_bytes, const char *call);
void device_return_memory(int device, size_t n_bytes);

/* The calling thread's context. */
aclError device_current_context(struct context **context, const char *call);
void device_destroy_context(struct context *context, const char *call);
