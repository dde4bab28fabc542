/* handle: the names that clients hold for objects. A handle is a number that is never used twice
 * and never dereferenced, so a dead or made-up one is an error and not a crash. */
#pragma once

#include "finding.h"

enum handle_kind {
    HANDLE_CONTEXT,
    HANDLE_STREAM,
    HANDLE_EVENT,
    HANDLE_PHYSICAL,
    HANDLE_GRAPH,
    HANDLE_GROUP,
    HANDLE_BINARY,
    HANDLE_FUNCTION,
    N_HANDLE_KINDS
};

/* NULL if memory has run out. The object is borrowed. */
void *handle_create(enum handle_kind kind, void *object);

/* `call` is static. */
void handle_destroy(const void *handle, const char *call);

/* The object, or NULL. */
void *handle_peek(enum handle_kind kind, const void *handle);

/* The same, but with a finding where it returns NULL. Its code is ACL_ERROR_RT_INVALID_HANDLE. */
void *handle_find(enum handle_kind kind, const void *handle, const char *call);

/* Walks the live objects of a kind, from a cursor of zero, and ends with NULL. */
void *handle_next(enum handle_kind kind, size_t *cursor);
