/* npy_header: what a NumPy file holds before its elements. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum {
    NPY_MOST_RANK = 32
};

struct npy_header {
    char type[8]; /* as NumPy writes it, such as "<f4" */
    size_t rank;
    size_t shape[NPY_MOST_RANK];
};

/* Of all elements. False on overflow. */
bool npy_header_count_bytes(const struct npy_header *header, size_t *n_bytes);

/* Appends 128 bytes, or more if the rank is above 2. */
void npy_header_write(const struct npy_header *header, struct buf *out);

/* Takes a whole file of numbers, in row-major order and little-endian. Its elements are its last
 * `*n_bytes`. `name` is for messages. */
isotile_status npy_header_read(const struct buf *file, const char *name, struct npy_header *header,
                               size_t *n_bytes, isotile_error *err);
