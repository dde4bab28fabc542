/* plan: a graph with its memory, ready to run on one stream. Running allocates nothing.
 * The plan borrows the graph, which must not change any more. One thread at a time. */
#pragma once

#include "graph/graph.h"
#include "runtime/allocator.h"

struct plan;

/* `most_rows` bounds each of the GRAPH_MAX_SYMBOLS symbols. */
isotile_status plan_create(const struct graph *graph, const size_t *most_rows,
                           struct allocator *allocator, struct stream *stream, struct plan **plan,
                           isotile_error *err);
void plan_destroy(struct plan *plan);

/* The device memory of an input or an output. Its rows are contiguous. A run may overwrite the
 * inputs, and filling the inputs may overwrite the last run's outputs. */
void *plan_data(const struct plan *plan, value_id value);

/* Queues the filling of an input from host memory, which must stay until the stream gets there. */
isotile_status plan_fill(const struct plan *plan, value_id value, const void *rows, size_t n_rows,
                         isotile_error *err);

/* Queues the operators of a stage, with these row counts for the symbols. A count may be zero.
 * Stages run in order, and an input need not be filled before the first stage that reads it. It
 * waits for the device before each operator that falls back to the host. */
isotile_status plan_run(struct plan *plan, size_t stage, const size_t *given_rows,
                        isotile_error *err);
