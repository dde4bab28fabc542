/* network: a generated decoder of the Qwen3 kind, on any device and without a model file. The same
 * shape gives the same weights. It has one sequence. */
#pragma once

#include "graph/plan.h"
#include "ops/sample.h"

struct network_shape {
    enum dtype type;
    size_t n_layers, width, n_heads, n_kv_heads, head_size, mlp_width, n_vocab;
    size_t n_experts; /* in every second layer, of which a row takes two */
    size_t most_rows, context;
};

struct network;

struct network *network_create(struct device *device, const struct network_shape *shape);
void network_destroy(struct network *network);

/* Of the matrices that one decoding step of a dense network reads, as a model file holds them. */
size_t network_step_bytes(const struct network *network);

/* Runs tokens from a position on, and samples after the last. `logits` may be NULL. */
struct sample_result network_step(struct network *network, const int32_t *tokens, size_t n_tokens,
                                  size_t position, float *logits);

/* A matrix of seeded weights, in a block that the caller releases. */
struct tensor network_matrix(struct allocator *allocator, struct stream *stream,
                             struct tensor shape, uint64_t seed, struct block **block);
