/* pack: gives buffers places in one stretch of memory, where those that are never alive together
 * share bytes. */
#pragma once

#include <stddef.h>

/* Memory that is alive from step `first` to step `last`. */
struct buffer {
    size_t n_bytes, first, last, offset;
};

/* Sets the offsets, sorts the list by them, and returns the length of the stretch. The buffers
 * belong to one array, whose order settles ties. */
size_t graph_pack(struct buffer **buffers, size_t n_buffers);
