/* normal_form: Unicode's normal forms, one cluster at a time.
 * A cluster is a character with all that may combine with it. utf8proc's own routines order a
 * cluster's marks in quadratic time, so only its tables and its composition are used. */
#pragma once

#include "base/buf.h"

enum {
    FORM_COMPOSE = 1, /* NFC and NFKC */
    FORM_COMPAT = 2   /* NFKC and NFKD */
};

/* A zeroed struct is ready for use. The owner frees `codes`. */
struct normal_form_scratch {
    int32_t *codes;
    size_t capacity;
};

/* Appends the normal form of one or more clusters at the start of valid, non-empty UTF-8, and
 * returns their length. It takes several only within a run of ASCII. */
size_t normal_form_next(const char *text, size_t n_bytes, unsigned form,
                        struct normal_form_scratch *scratch, struct buf *out);
