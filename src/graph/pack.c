#include "graph/pack.h"

#include "base/util.h"

#include <stdlib.h>

static int larger_first(const void *a, const void *b) {
    const struct buffer *left = *(struct buffer *const *)a, *right = *(struct buffer *const *)b;
    if (left->n_bytes != right->n_bytes)
        return left->n_bytes > right->n_bytes ? -1 : 1;
    return (left > right) - (left < right);
}

/* Largest first, each in the lowest gap between the placed buffers that it meets in time. The
 * placed part of the list is kept sorted by offset. */
size_t graph_pack(struct buffer **buffers, size_t n_buffers) {
    qsort(buffers, n_buffers, sizeof *buffers, larger_first);
    size_t total_bytes = 0;
    for (size_t i = 0; i < n_buffers; i++) {
        struct buffer *buffer = buffers[i];
        buffer->offset = 0;
        for (size_t j = 0; j < i && buffers[j]->offset < buffer->offset + buffer->n_bytes; j++)
            if (buffers[j]->first <= buffer->last && buffer->first <= buffers[j]->last)
                buffer->offset = max_size(buffer->offset, buffers[j]->offset + buffers[j]->n_bytes);
        size_t at = i;
        for (; at > 0 && buffers[at - 1]->offset > buffer->offset; at--)
            buffers[at] = buffers[at - 1];
        buffers[at] = buffer;
        total_bytes = max_size(total_bytes, buffer->offset + buffer->n_bytes);
    }
    return total_bytes;
}
