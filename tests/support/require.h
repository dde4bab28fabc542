/* require: checks and seeded numbers, for unit tests and for programs that have no cmocka. */
#pragma once

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

/* Ends the test as failed. Unlike cmocka's own assertions, it is known not to return. */
_Noreturn void unit_fail(const char *file, int line, const char *message);

#define require(condition) ((condition) ? (void)0 : unit_fail(__FILE__, __LINE__, #condition))

/* These expect an `isotile_error err` in scope that `call` writes to. */
#define require_ok(call)                                                                           \
    ((call) == ISOTILE_OK ? (void)0 : unit_fail(__FILE__, __LINE__, err.message))
#define require_error(call, status, words)                                                         \
    ((call) != (status)           ? unit_fail(__FILE__, __LINE__, "expected " #status)             \
     : strstr(err.message, words) ? (void)0                                                        \
                                  : unit_fail(__FILE__, __LINE__, err.message))

/* A seeded generator: the state is the seed. */
uint64_t random_u64(uint64_t *state);
size_t random_below(uint64_t *state, size_t bound);
float random_float(uint64_t *state); /* in [-1, 1) */
