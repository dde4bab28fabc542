/* definitions: the functions behind the operator table. Private to this layer. */
#pragma once

#include "ops/op.h"

op_range_fn define_embed, define_gather, define_add, define_multiply, define_activate, define_norm,
    define_matmul, define_rope_table, define_rope, define_kv_append, define_attention,
    define_sample, define_feed, define_join, define_slice, define_scale;
op_range_fn define_route, define_grouped_matmul, define_combine, define_hyper_weights,
    define_latent_append, define_latent_attention, define_index, define_pool, define_delta;
op_range_fn define_scan, define_block_sum, define_add_carry, define_segment_scan,
    define_segment_dot, define_take, define_select, define_order, define_histogram, define_search,
    define_tri_inverse, define_pairwise;

size_t matmul_item_count(const struct op *op);
size_t matmul_scratch_bytes(const struct op *op);
size_t attention_scratch_bytes(const struct op *op);
size_t route_scratch_bytes(const struct op *op);
size_t grouped_scratch_bytes(const struct op *op);
size_t latent_scratch_bytes(const struct op *op);
size_t index_scratch_bytes(const struct op *op);
size_t delta_item_count(const struct op *op);
size_t delta_scratch_bytes(const struct op *op);
size_t order_scratch_bytes(const struct op *op);
size_t tri_inverse_scratch_bytes(const struct op *op);

/* `weight` and `bias` may be NULL, and `y` may be `x`. */
void norm_run(const float *x, size_t n, const float *weight, const float *bias,
              const struct op_params *params, float *y);
