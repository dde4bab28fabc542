/* attention_tile: one segment of attention for a few queries that share their keys and values:
 * heads of one group, in neighbouring rows of one sequence. */
#pragma once

#include "backends/cpu/kernels/names.h"
#include "ops/attention.h"

enum {
    TILE_QUERIES = 6
};

struct query_tile {
    const int32_t *pages;
    size_t kv_head;
    size_t n_queries;
    const float *queries[TILE_QUERIES];
    struct attention_span spans[TILE_QUERIES];
};

/* The values of a head, padded to whole vectors. */
static inline size_t attention_padded_head(const struct op *op) {
    return round_up(op->in[KV_KEYS].shape[2], KV_ROW_ALIGNMENT);
}

/* For each query whose span meets the segment, gives the softmax state and a padded head of
 * weighted values. At least one does. */
void attend_tile(const struct op *op, const struct query_tile *tile, size_t segment,
                 struct softmax_state *states, float *weighted);
