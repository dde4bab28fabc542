/* unit: cmocka, and what most unit tests need beside it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/require.h"

/* Defines a test. Its name states a behaviour. */
#define TEST(name) static void name(void **state __attribute__((unused)))

/* A path in a folder that is removed when the program ends. The string lasts as long. */
const char *scratch_path(const char *name);
const char *scratch_file(const char *name, const void *data, size_t n_bytes);

/* A path under ISOTILE_TEST_DATA. Skips the test, saying why, if there is no such file. */
const char *test_data_path(const char *name);
