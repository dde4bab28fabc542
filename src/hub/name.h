/* name: the parts of owner/name[@revision][:tag]. Each part is safe to put into a path. */
#pragma once

#include "base/error.h"

enum {
    NAME_BYTES = 256
};

struct hub_name {
    char repository[NAME_BYTES]; /* owner/name */
    char revision[NAME_BYTES];   /* "main" if none was given */
    char tag[NAME_BYTES];        /* a quantisation or a GGUF file's name; empty if none was given */
};

/* For an argument that is no existing path. The error covers both things that it may have meant. */
isotile_status name_parse(const char *model, struct hub_name *name, isotile_error *err);

/* Whether the text consists of exactly so many lower-case hexadecimal digits. */
bool name_is_hash(const char *text, size_t n_digits);

enum {
    COMMIT_DIGITS = 40
};
