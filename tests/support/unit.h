/* unit: cmocka, and what most unit tests need beside it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

/* Defines a test. Its name states a behaviour. */
#define TEST(name) static void name(void **state __attribute__((unused)))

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

/* A path in a folder that is removed when the program ends. The string lasts as long. */
const char *scratch_path(const char *name);
const char *scratch_file(const char *name, const void *data, size_t n_bytes);

/* A path under ISOTILE_TEST_DATA. Skips the test, saying why, if there is no such file. */
const char *test_data_path(const char *name);
