/* buf: a growing string of bytes. A zeroed struct is an empty buffer.
 * Running out of memory sets `failed` and turns later appends into no-ops, so a caller checks once,
 * at the end. Once anything was appended, a NUL follows the content. */
#pragma once

#include "base/util.h"

struct buf {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Lengthens the buffer by `n_bytes` uninitialised bytes and returns them, or NULL. */
void *buf_extend(struct buf *buf, size_t n_bytes);

void buf_append(struct buf *buf, const void *bytes, size_t n_bytes);
void buf_puts(struct buf *buf, const char *text);
void buf_putc(struct buf *buf, char byte);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);

/* Shortens the buffer to `size` bytes. */
void buf_truncate(struct buf *buf, size_t size);
void buf_drop_front(struct buf *buf, size_t n_bytes);

/* Hands the NUL-terminated content to the caller, who frees it, and leaves the buffer empty.
 * Returns NULL if the buffer had failed. */
char *buf_take(struct buf *buf);

void buf_free(struct buf *buf);

/* A formatted string that the caller frees, or NULL. */
char *str_format(const char *format, ...) PRINTF_LIKE(1, 2);

bool str_starts_with(const char *text, const char *prefix);
bool str_ends_with(const char *text, const char *suffix);

/* Grows the malloc'ed array at `*array_pointer` to hold at least `n_items`. On failure it returns
 * false and leaves the array as it was. */
bool array_reserve(void *array_pointer, size_t *capacity, size_t n_items, size_t item_bytes);

#define ARRAY_RESERVE(array, capacity, n_items)                                                    \
    array_reserve(&(array), &(capacity), (n_items), sizeof *(array))
