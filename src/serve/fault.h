/* fault: why a call of the API failed, in the terms of an OpenAI error. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum http_status {
    HTTP_OK = 200,
    HTTP_NO_CONTENT = 204,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_CONFLICT = 409,
    HTTP_TOO_LARGE = 413,
    HTTP_UNSUPPORTED_ENCODING = 415,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_CLIENT_LEFT = 499, /* only ever logged */
    HTTP_SERVER_ERROR = 500,
    HTTP_BAD_GATEWAY = 502,
    HTTP_UNAVAILABLE = 503,
    N_HTTP_STATUSES = 600
};

enum {
    FAULT_PARAM_BYTES = 64
};

/* A zeroed struct is no fault. */
struct fault {
    enum http_status status;
    const char *code;              /* may be NULL */
    char param[FAULT_PARAM_BYTES]; /* may be empty */
    size_t n_prompt, most_prompt;  /* in tokens; 0 unless the prompt is too long */
    isotile_error err;
};

/* `param` and `code` may be NULL. */
void fault_blame(struct fault *fault, enum http_status status, const char *param, const char *code);

/* These yield false, so that a function that tells whether it succeeded can return them. */
#define fault_set(fault, status, param, code, ...)                                                 \
    (fault_blame((fault), (status), (param), (code)),                                              \
     error_write(&(fault)->err, ISOTILE_ERR_INVALID, __VA_ARGS__), false)
#define fault_invalid(fault, param, ...)                                                           \
    fault_set((fault), HTTP_BAD_REQUEST, (param), "invalid_value", __VA_ARGS__)
#define fault_no_memory(fault) fault_set((fault), HTTP_UNAVAILABLE, NULL, NULL, "out of memory")

void fault_blame_status(struct fault *fault, isotile_status status, const char *param);

/* For a call that wrote to `fault->err`: tells whether it succeeded, and else completes
 * the fault. */
static inline bool fault_check(struct fault *fault, isotile_status status, const char *param) {
    if (status != ISOTILE_OK)
        fault_blame_status(fault, status, param);
    return status == ISOTILE_OK;
}

/* The first appends the member "error", and the second its members but for the type. */
void fault_write(struct buf *out, const struct fault *fault);
void fault_write_cause(struct buf *out, const struct fault *fault);
