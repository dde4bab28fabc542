/* npy: streams a float32 matrix, row by row, into a NumPy file. The file gets its name only when it
 * is whole, and a failure or a signal that ends the program removes it.
 * At most one is open at a time. A zeroed struct stands for no file: every call does nothing. */
#pragma once

#include "base/error.h"

struct npy {
    const char *name; /* as given, for messages; NULL if there is no file */
    char *path;
    char *aside; /* NULL when writing to a device such as /dev/null */
    int fd;
    size_t n_rows, n_columns;
};

/* `path` is borrowed and may be NULL. Call npy_close whatever the result. */
isotile_status npy_create(const char *path, struct npy *npy, isotile_error *err);

/* Every row has the same length. */
isotile_status npy_add_row(struct npy *npy, const float *row, size_t n_columns, isotile_error *err);
isotile_status npy_finish(struct npy *npy, isotile_error *err);

/* Discards the file unless it was finished. */
void npy_close(struct npy *npy);
