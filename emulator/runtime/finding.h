/* finding: the way from a broken rule to standard error and aclGetRecentErrMsg. It implements
 * npu_error and npu_warning. Any thread may call it, with or without the runtime's lock. */
#pragma once

#include "services.h"

enum {
    FINDING_BYTES = 1024
};

#define ACL_TRY(call)                                                                              \
    do {                                                                                           \
        aclError try_code = (call);                                                                \
        if (try_code != ACL_SUCCESS)                                                               \
            return try_code;                                                                       \
    } while (0)

/* npu_error as a macro, so that static analysis sees the result. */
#define finding_error(code, ...) (npu_error((code), __VA_ARGS__), (aclError)(code))

#define finding_no_memory(call)                                                                    \
    finding_error(ACL_ERROR_RT_MEMORY_ALLOCATION, "out-of-memory", (call),                         \
                  "the host has no memory left")

/* Leaves a message for aclGetRecentErrMsg without printing it. */
void finding_set_recent(const char *message);

/* An error that arose while work was running. */
struct fault {
    aclError code;
    const char *stream_name;
    char message[FINDING_BYTES];
};

/* From now on the calling thread's errors name the fault's stream, and go into the fault whenever
 * its code is zero. */
void finding_divert(struct fault *fault);

/* Makes a fault of work that failed without saying why. */
void finding_note_failure(aclError code, const char *call);
