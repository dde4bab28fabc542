#include "base/buf.h"

#include "base/c_locale.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool array_reserve(void *array_pointer, size_t *capacity, size_t n_items, size_t item_bytes) {
    if (n_items <= *capacity)
        return true;
    size_t grown = max_size(n_items, *capacity + *capacity / 2 + 8), n_bytes;
    if (!checked_mul(grown, item_bytes, &n_bytes))
        return false;
    void *array;
    memcpy(&array, array_pointer, sizeof array);
    array = realloc(array, n_bytes);
    if (!array)
        return false;
    memcpy(array_pointer, &array, sizeof array);
    *capacity = grown;
    return true;
}

void *buf_extend(struct buf *buf, size_t n_bytes) {
    if (buf->failed || n_bytes >= SIZE_MAX - buf->size ||
        !ARRAY_RESERVE(buf->data, buf->capacity, buf->size + n_bytes + 1) || !buf->data) {
        buf->failed = true;
        return NULL;
    }
    char *added = buf->data + buf->size;
    buf->size += n_bytes;
    buf->data[buf->size] = '\0';
    return added;
}

void buf_append(struct buf *buf, const void *bytes, size_t n_bytes) {
    void *added = buf_extend(buf, n_bytes);
    if (added && n_bytes)
        memcpy(added, bytes, n_bytes);
}

void buf_puts(struct buf *buf, const char *text) {
    buf_append(buf, text, strlen(text));
}

void buf_putc(struct buf *buf, char byte) {
    buf_append(buf, &byte, 1);
}

static void buf_vprintf(struct buf *buf, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    locale_t callers = c_locale_enter();
    int length = vsnprintf(NULL, 0, format, args);
    char *added = buf_extend(buf, length < 0 ? SIZE_MAX : (size_t)length);
    if (added)
        vsnprintf(added, (size_t)length + 1, format, again);
    c_locale_leave(callers);
    va_end(again);
}

void buf_printf(struct buf *buf, const char *format, ...) {
    va_list args;
    va_start(args, format);
    buf_vprintf(buf, format, args);
    va_end(args);
}

void buf_truncate(struct buf *buf, size_t size) {
    if (size < buf->size) {
        buf->size = size;
        buf->data[size] = '\0';
    }
}

void buf_drop_front(struct buf *buf, size_t n_bytes) {
    if (n_bytes == 0)
        return;
    memmove(buf->data, buf->data + n_bytes, buf->size - n_bytes);
    buf_truncate(buf, buf->size - n_bytes);
}

char *buf_take(struct buf *buf) {
    char *data = NULL;
    if (buf_extend(buf, 0)) {
        data = buf->data;
        buf->data = NULL;
    }
    buf_free(buf);
    return data;
}

void buf_free(struct buf *buf) {
    free(buf->data);
    *buf = (struct buf){0};
}

char *str_format(const char *format, ...) {
    struct buf buf = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&buf, format, args);
    va_end(args);
    return buf_take(&buf);
}

bool str_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool str_ends_with(const char *text, const char *suffix) {
    size_t n_text = strlen(text), n_suffix = strlen(suffix);
    return n_text >= n_suffix && memcmp(text + n_text - n_suffix, suffix, n_suffix) == 0;
}
