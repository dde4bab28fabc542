/* layout: places a graph's inputs and computed values in one stretch of memory. Values share bytes
 * if they are never alive together, and an operator that can run in place takes over its input. */
#pragma once

#include "graph/graph.h"

/* `most_rows` bounds each symbol. `offsets` gets an entry for each value of the graph.
 * Host and device memory are laid out apart: only the values whose side is `is_on_host`
 * are placed. */
isotile_status graph_layout(const struct graph *graph, const size_t *most_rows, bool is_on_host,
                            size_t *offsets, size_t *total_bytes, isotile_error *err);
