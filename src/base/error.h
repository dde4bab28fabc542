/* error: a status with a message that names the cause and the way out.
 * Every `err` may be NULL. A message is one line of valid UTF-8: control characters and broken
 * bytes, which files and users can put into it, are replaced. */
#pragma once

#include "base/util.h"
#include "isotile.h"

/* Returns from the calling function if `call` fails. For code that has nothing to release. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        isotile_status try_status = (call);                                                        \
        if (try_status != ISOTILE_OK)                                                              \
            return try_status;                                                                     \
    } while (0)

void error_write(isotile_error *err, isotile_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Writes the error and yields `status`. A macro, so that static analysis sees the result. */
#define error_set(err, status, ...) (error_write((err), (status), __VA_ARGS__), (status))

static inline isotile_status error_no_memory(isotile_error *err) {
    return error_set(err, ISOTILE_ERR_MEMORY, "out of memory");
}

/* Puts "<context>: " before the message that a callee wrote. */
void error_prefix(isotile_error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* A byte count as people read it, such as "1.2 GB". Use as `human_size(n).text`. */
struct human_size {
    char text[24];
};
struct human_size human_size(uint64_t n_bytes);
