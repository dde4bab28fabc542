/* dtype: element types and the size of a row of each, as model files store it.
 * A quantised type stores a row as whole blocks; a row of another length is padded with zeros. */
#pragma once

#include "base/util.h"

/* The fingerprint has the numbers of the types of weights, so a new one goes after the others. */
enum dtype {
    DTYPE_F32,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_Q8_0,
    DTYPE_Q4_0,
    DTYPE_Q4_1,
    DTYPE_Q5_0,
    DTYPE_Q5_1,
    DTYPE_Q4_K,
    DTYPE_Q5_K,
    DTYPE_Q6_K,
    DTYPE_MXFP4,
    DTYPE_FP8,
    DTYPE_FP8_SEPARATE, /* the same rows as DTYPE_FP8, which a device may lay out differently */
    DTYPE_Q2_K,
    DTYPE_Q3_K,
    DTYPE_IQ4_NL,
    DTYPE_IQ4_XS,
    DTYPE_I32,
    DTYPE_U8,
    DTYPE_I16,
    DTYPE_I8,
    DTYPE_COUNT,
    N_WEIGHT_TYPES = DTYPE_I32 /* the types before this one can hold weights */
};

/* For code that is compiled once for each type. */
/* clang-format off */
#define EACH_WEIGHT_TYPE(X)                                                                        \
    X(DTYPE_F32) X(DTYPE_F16) X(DTYPE_BF16) X(DTYPE_Q8_0) X(DTYPE_Q4_0) X(DTYPE_Q4_1)              \
    X(DTYPE_Q5_0) X(DTYPE_Q5_1) X(DTYPE_Q4_K) X(DTYPE_Q5_K) X(DTYPE_Q6_K) X(DTYPE_MXFP4)        \
    X(DTYPE_FP8) X(DTYPE_FP8_SEPARATE) X(DTYPE_Q2_K) X(DTYPE_Q3_K) X(DTYPE_IQ4_NL) X(DTYPE_IQ4_XS)
/* clang-format on */

struct dtype_info {
    const char *name;
    size_t block_values;
    size_t block_bytes;
};

extern const struct dtype_info dtype_table[DTYPE_COUNT];

static inline const char *dtype_name(enum dtype type) {
    return dtype_table[type].name;
}

static inline bool dtype_is_quantised(enum dtype type) {
    return dtype_table[type].block_values > 1;
}

HOST_DEVICE static inline bool dtype_is_fp8(enum dtype type) {
    return type == DTYPE_FP8 || type == DTYPE_FP8_SEPARATE;
}

/* The quantised types but FP8. Their products are integer sums, with activations in 8 bits. */
#define DTYPE_HAS_INTEGER_DOT(type)                                                                \
    (((type) >= DTYPE_Q8_0 && (type) <= DTYPE_MXFP4) ||                                            \
     ((type) >= DTYPE_Q2_K && (type) < N_WEIGHT_TYPES))

static inline size_t dtype_row_bytes(enum dtype type, size_t n_values) {
    return div_up(n_values, dtype_table[type].block_values) * dtype_table[type].block_bytes;
}

/* Finds a type by its name in any letter case. */
bool dtype_parse(const char *name, enum dtype *type);
