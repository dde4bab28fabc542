/* host: all that a compiled kernel knows of the library. This text is part of every generated
 * source. Each thread has a host of its own. */
#ifndef TILE_HOST
#define TILE_HOST

#include <stddef.h>
#include <stdint.h>

struct tile_host {
    const uint64_t *arguments;
    int64_t launch[9];
    char *scratch;
    void (*dot)(size_t m, size_t n, size_t k, const char *a, ptrdiff_t a_stride, const char *b,
                const char *from, float start, char *out);
    void (*copy)(char *to, ptrdiff_t to_row, ptrdiff_t to_column, const char *from,
                 ptrdiff_t from_row, ptrdiff_t from_column, size_t n_rows, size_t n_columns,
                 size_t element_bytes);
    /* A site is an operation of the IR that the library runs. After false, the kernel returns. */
    _Bool (*execute)(struct tile_host *host, size_t site, void *const *operands, void *result);
    double (*function)(struct tile_host *host, size_t site, double x, double y);
};

typedef void tile_kernel_fn(struct tile_host *host);

#endif
