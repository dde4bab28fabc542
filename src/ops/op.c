#include "ops/op.h"

#include "ops/definitions.h"
#include "ops/sample.h"

const struct op_info op_table[OP_KIND_COUNT] = {
    [OP_EMBED] = {"embed", define_embed},
    [OP_GATHER] = {"gather", define_gather},
    [OP_ADD] = {"add", define_add, .can_run_in_place = true},
    [OP_MULTIPLY] = {"multiply", define_multiply, .can_run_in_place = true},
    [OP_ACTIVATE] = {"activate", define_activate, .can_run_in_place = true},
    [OP_NORM] = {"norm", define_norm, .can_run_in_place = true},
    [OP_MATMUL] = {"matmul", define_matmul, matmul_scratch_bytes, matmul_item_count},
    [OP_ROPE_TABLE] = {"rope_table", define_rope_table},
    [OP_ROPE] = {"rope", define_rope, .can_run_in_place = true},
    [OP_KV_APPEND] = {"kv_append", define_kv_append},
    [OP_ATTENTION] = {"attention", define_attention, attention_scratch_bytes},
    [OP_SAMPLE] = {"sample", define_sample, sample_scratch_bytes},
    [OP_FEED] = {"feed", define_feed},
    [OP_SCAN] = {"scan", define_scan},
    [OP_BLOCK_SUM] = {"block_sum", define_block_sum},
    [OP_ADD_CARRY] = {"add_carry", define_add_carry, .can_run_in_place = true},
    [OP_SEGMENT_SCAN] = {"segment_scan", define_segment_scan},
    [OP_SEGMENT_DOT] = {"segment_dot", define_segment_dot},
    [OP_TAKE] = {"take", define_take},
    [OP_SELECT] = {"select", define_select},
    [OP_SORT] = {"sort", define_order, order_scratch_bytes},
    [OP_TOP_K] = {"top_k", define_order, order_scratch_bytes},
    [OP_HISTOGRAM] = {"histogram", define_histogram},
    [OP_SEARCH] = {"search", define_search},
    [OP_TRI_INVERSE] = {"tri_inverse", define_tri_inverse, tri_inverse_scratch_bytes},
    [OP_PAIRWISE] = {"pairwise", define_pairwise, .can_run_in_place = true},
    [OP_JOIN] = {"join", define_join},
    [OP_SLICE] = {"slice", define_slice},
    [OP_SCALE] = {"scale", define_scale, .can_run_in_place = true},
    [OP_ROUTE] = {"route", define_route, route_scratch_bytes},
    [OP_GROUPED_MATMUL] = {"grouped_matmul", define_grouped_matmul, grouped_scratch_bytes},
    [OP_COMBINE] = {"combine", define_combine},
    [OP_HYPER_WEIGHTS] = {"hyper_weights", define_hyper_weights},
    [OP_LATENT_APPEND] = {"latent_append", define_latent_append},
    [OP_LATENT_ATTENTION] = {"latent_attention", define_latent_attention, latent_scratch_bytes},
    [OP_INDEX] = {"index", define_index, index_scratch_bytes},
    [OP_POOL] = {"pool", define_pool},
    [OP_DELTA] = {"delta", define_delta, delta_scratch_bytes, delta_item_count},
};

size_t op_item_count(const struct op *op) {
    const struct op_info *info = &op_table[op->kind];
    if (op->in[0].shape[0] == 0)
        return 0;
    return info->item_count ? info->item_count(op) : op->in[0].shape[0];
}

size_t op_scratch_bytes(const struct op *op) {
    const struct op_info *info = &op_table[op->kind];
    return info->scratch_bytes ? round_up(info->scratch_bytes(op), CACHE_LINE) : 0;
}
