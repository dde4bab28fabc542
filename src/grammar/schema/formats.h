/* formats: the string formats of JSON Schema. Where validators disagree, as on leap seconds or
 * quoted mailboxes, a format here has only what they all accept. */
#pragma once

#include "grammar/dfa.h"

struct string_format {
    const char *name;
    const char *pattern;
    uint32_t longest; /* 0: any length */
};

/* NULL for a name that is only an annotation. */
const struct string_format *string_format_named(const char *name);
