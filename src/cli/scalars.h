/* scalars: the types that a kernel's arguments have, and their values as the command line spells
 * them. */
#pragma once

#include "base/error.h"

struct scalar_type {
    const char *name;     /* "f16" */
    const char *npy_type; /* of the same bits, where NumPy lacks the type */
    unsigned n_bits;
    bool is_float;
    const char *default_text;
};

#define SCALAR_TYPE_NAMES "i1, i8, i16, i32, i64, f8e4, f8e5, f16, bf16, f32, f64"

/* NULL if there is none, as for "ptr". */
const struct scalar_type *scalar_find_type(const char *name, size_t n_bytes);

/* Takes a decimal number, true or false, or 0x and the bits. An integer may be unsigned. */
isotile_status scalar_parse(const struct scalar_type *type, const char *text, uint64_t *bits,
                            isotile_error *err);
