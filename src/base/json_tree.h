/* json_tree: builds Jansson's values from text.
 * Jansson's own parser cannot run out of memory safely: it drops the bytes of a token that it has
 * no room for, and then gives another value, reads past its buffer, or aborts. */
#pragma once

#include "base/util.h"

#include <jansson.h>

enum {
    JSON_MAX_DEPTH = 2048
};

/* Jansson holds no integer past 64 bits. One can be refused, become a real number, or keep its
 * digits in a marked string, which also survives being written out and parsed again. */
enum json_wide {
    JSON_WIDE_REFUSED,
    JSON_WIDE_AS_REAL,
    JSON_WIDE_AS_DIGITS
};

#define JSON_WIDE_MARK "\0wide integer "

/* A zeroed struct asks for strict JSON of any type. Strings may hold NUL, and keys may not. */
struct json_rules {
    enum json_wide wide;
    bool is_python; /* NaN and Infinity become null */
    bool refuses_repeated_keys;
};

enum json_flaw {
    JSON_SOUND,
    JSON_MALFORMED,
    JSON_CUT_SHORT,
    JSON_NUMBER_TOO_LARGE,
    JSON_NO_MEMORY
};

struct json_problem {
    enum json_flaw flaw;
    const char *cause;
    size_t offset;
};

/* The caller releases the result with json_decref. It is NULL if there is a problem. */
json_t *json_tree_build(const char *text, size_t n_bytes, struct json_rules rules,
                        struct json_problem *problem);
