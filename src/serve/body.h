/* body: the JSON object of a request. */
#pragma once

#include "base/json.h"
#include "serve/fault.h"

enum {
    MAX_NESTING = 128,
    MAX_CONTAINERS = 1 << 20
};

/* A zeroed struct is empty. */
struct body {
    json_t *json;  /* integers past 64 bits are real numbers here */
    json_t *exact; /* NULL unless there are such; then the same with their digits, for seeds and
                      schemas */
};

/* `name` is for messages. Free the body whether or not this succeeds. */
bool body_parse(const char *text, size_t n_bytes, const char *name, struct body *body,
                struct fault *fault);
void body_free(struct body *body);
