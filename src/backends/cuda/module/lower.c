#include "backends/cuda/module/lower.h"

#include "base/buf.h"
#include "ops/experts.h"
#include "ops/latent.h"

enum {
    /* Up to so many rows for each matrix, the kernel for few rows reads the weights once for each
     * group, mostly from L2, and still has more blocks at work than the tiles would give. */
    MOST_FEW_ROWS = 32,
    MOST_SPLIT_ROWS = 64,       /* of an attention whose segments get blocks of their own */
    PARTIALS_BYTES = 32 << 20,  /* for those segments' results */
    MOST_RANKING_BLOCKS = 64,   /* that each need room for a row */
    MOST_INDEX_BYTES = 64 << 20 /* of scores */
};

struct lowering {
    struct arguments arguments;
    const struct op *op;
    size_t n_rows;
    char *workspace;
    size_t n_bytes;
    struct launches *launches;
};

static void *take(struct lowering *l, size_t n, size_t item_bytes) {
    size_t offset = l->n_bytes;
    l->n_bytes += round_up(n * item_bytes, CACHE_LINE);
    return l->workspace ? l->workspace + offset : NULL;
}

static void emit(const struct lowering *l, enum kernel kernel, size_t grid_x, size_t grid_y,
                 size_t n_threads, size_t shared_bytes) {
    struct launches *list = l->launches;
    if (!list || grid_x == 0 || grid_y == 0)
        return;
    list->failed |= !ARRAY_RESERVE(list->items, list->capacity, list->count + 1);
    if (!list->failed)
        list->items[list->count++] = (struct launch){kernel,
                                                     (unsigned)grid_x,
                                                     (unsigned)grid_y,
                                                     (unsigned)n_threads,
                                                     (unsigned)shared_bytes,
                                                     l->arguments};
}

/* A thread for each of n items in every row. */
static void emit_items(const struct lowering *l, enum kernel kernel, size_t n) {
    emit(l, kernel, l->n_rows, div_up(n, ELEMENT_THREADS), ELEMENT_THREADS, 0);
}

/* A kernel over block.h, with threads to suit n items in a block. */
static void emit_blocks(const struct lowering *l, enum kernel kernel, size_t grid_x, size_t grid_y,
                        size_t n) {
    emit(l, kernel, grid_x, grid_y, min_size(MOST_THREADS, round_up(n / 8 + 1, WARP)),
         sizeof(struct block_memory));
}

/* ---- Products ---- */

static size_t product_shared_bytes(enum dtype type, struct tile_shape shape, size_t n_rows) {
    if (shape.n_panels > 1)
        return RING_HEADER_BYTES + stage_count(type, shape) * stage_bytes(type, shape);
    return n_rows * round_row_pairs(type, (unsigned)n_rows) * sizeof(struct words2);
}

/* The pairs' slots are known only on the device, so the grid allows for the worst case. */
static void plan_groups(struct lowering *l, size_t n_used_slots) {
    struct product_plan *plan = &l->arguments.product;
    size_t n_spread = (plan->n_pairs - n_used_slots) / GROUP;
    plan->n_groups = (uint32_t)(n_used_slots + n_spread);
    plan->n_tiles = (uint32_t)(n_used_slots + n_spread / plan->tile_groups);
    plan->tiles = take(l, plan->n_groups, sizeof *plan->tiles);
    plan->pairs = take(l, (size_t)plan->n_groups * GROUP, sizeof *plan->pairs);
    plan->places = take(l, l->op->in[MATMUL_WEIGHT].shape[2], sizeof *plan->places);
    emit_blocks(l, KERNEL_sort_pairs, 1, 1, plan->n_pairs + 8 * l->op->in[MATMUL_WEIGHT].shape[2]);
}

static void lower_product(struct lowering *l) {
    const struct op *op = l->op;
    const struct tensor *weights = &op->in[MATMUL_WEIGHT];
    bool is_grouped = op->kind == OP_GROUPED_MATMUL;
    size_t n_pairs = l->n_rows * (is_grouped ? grouped_pairs_per_row(op) : 1);
    size_t n_slots = is_grouped ? min_size(weights->shape[2], n_pairs) : 1;
    bool has_few_rows = n_pairs <= MOST_FEW_ROWS * n_slots;
    enum dtype type = dtype_is_fp8(weights->type) ? DTYPE_FP8 : weights->type;
    struct tile_shape shape = tile_shape_of(type, has_few_rows);
    struct product_plan *plan = &l->arguments.product;
    *plan =
        (struct product_plan){.n_pairs = (uint32_t)n_pairs,
                              .n_groups = (uint32_t)div_up(n_pairs, GROUP),
                              .n_tiles = (uint32_t)div_up(n_pairs, (size_t)GROUP * shape.n_groups),
                              .tile_groups = shape.n_groups,
                              .few_rows = (uint32_t)min_size(GROUP, n_pairs)};
    if (is_grouped)
        plan_groups(l, n_slots);
    size_t n_chunks = div_up(weights->shape[1], CHUNK), n_strips = 0;
    plan->packed = take(l, plan->n_groups * n_chunks, group_chunk_bytes(type));
    emit(l, KERNEL_pack_rows, plan->n_groups, n_chunks, CHUNK_BLOCKS * WARP, 0);
    for (size_t branch = 0; branch < (op->params.is_gated ? 1 : MATMUL_MAX_BRANCHES); branch++)
        n_strips += div_up(weights[branch].shape[0], tile_outputs(shape, op->params.is_gated));
    unsigned place = type - (type > DTYPE_FP8_SEPARATE);
    emit(l, (has_few_rows ? KERNEL_few_F32 : KERNEL_many_F32) + place, plan->n_tiles, n_strips,
         shape.n_threads, product_shared_bytes(type, shape, plan->few_rows));
}

/* ---- Attention ---- */

static size_t attention_shared_bytes(const struct op *op) {
    return sizeof(struct attention_memory) +
           op->in[KV_KEYS].shape[2] * TILE_QUERIES * sizeof(float);
}

static size_t most_segments(const struct op *op) {
    const struct op_params *params = &op->params;
    size_t n = div_up(params->n_positions, ATTENTION_SEGMENT);
    bool has_pooled = attends_to_records(op) && tensor_exists(&op->in[LATENT_POOLED]);
    return (has_pooled ? div_up(n, max_size(1, params->rate)) : 0) +
           (params->window
                ? min_size(n, 1 + div_up(params->window + params->block_rows, ATTENTION_SEGMENT))
                : n);
}

static void lower_attention(struct lowering *l) {
    const struct op *op = l->op;
    size_t n_heads = attention_head_count(op), n_sharing = n_heads / attention_kv_heads(op);
    size_t n_segments = most_segments(op), tile_heads = min_size(n_sharing, TILE_QUERIES);
    bool is_split = n_segments > 1 && l->n_rows <= MOST_SPLIT_ROWS &&
                    l->n_rows * n_heads * n_segments * attention_partial_size(op) * sizeof(float) <=
                        PARTIALS_BYTES;
    size_t tile_rows = is_split || attends_to_records(op) ? 1 : TILE_QUERIES / tile_heads;
    float *partials = take(l, PARTIALS_BYTES, 1);
    l->arguments.attention =
        (struct attention_plan){(uint32_t)tile_rows, (uint32_t)tile_heads, (uint32_t)n_segments,
                                is_split ? partials : NULL};
    emit(l, attends_to_records(op) ? KERNEL_attend_records : KERNEL_attend_heads,
         div_up(l->n_rows, tile_rows) * attention_kv_heads(op) * div_up(n_sharing, tile_heads),
         is_split ? n_segments : 1, ATTENTION_SEGMENT, attention_shared_bytes(op));
    if (is_split)
        emit_items(l, KERNEL_merge_segments, n_heads * attention_value_size(op));
}

/* ---- Ranking ---- */

static void plan_ranking(struct lowering *l, size_t n_blocks, size_t k, size_t n_scores) {
    struct ranking_plan *plan = &l->arguments.ranking;
    *plan = (struct ranking_plan){.n_ranks = ranks_for(k), .n_scores = n_scores};
    plan->ranks = take(l, n_blocks * plan->n_ranks, sizeof *plan->ranks);
    plan->scores = take(l, n_blocks * n_scores, sizeof *plan->scores);
}

static void lower_ranking(struct lowering *l, enum kernel kernel, size_t k, size_t n_scores) {
    size_t n_blocks = min_size(l->n_rows, MOST_RANKING_BLOCKS);
    plan_ranking(l, n_blocks, k, n_scores);
    for (size_t *first = &l->arguments.ranking.first_row; k > 0 && *first < l->n_rows;
         *first += n_blocks)
        emit_blocks(l, kernel, min_size(n_blocks, l->n_rows - *first), 1, l->op->in[0].shape[1]);
}

static size_t index_shared_bytes(const struct op *op) {
    return (op->in[LATENT_RECORDS].shape[2] + 1) * SUM_LANES * sizeof(float);
}

static void lower_index(struct lowering *l) {
    size_t n = index_most_entries(l->op), k = l->op->params.n_parts;
    size_t band =
        min_size(l->n_rows, max_size(1, MOST_INDEX_BYTES /
                                            (n * sizeof(float) + ranks_for(k) * sizeof(uint64_t))));
    plan_ranking(l, band, k, n);
    for (size_t *first = &l->arguments.ranking.first_row; *first < l->n_rows; *first += band) {
        size_t n_rows = min_size(band, l->n_rows - *first);
        emit(l, KERNEL_index_scores, n_rows, n > k ? div_up(n, ELEMENT_THREADS) : 0,
             ELEMENT_THREADS, index_shared_bytes(l->op));
        emit_blocks(l, KERNEL_index_select, n_rows, 1, n);
    }
}

/* ---- The table ---- */

static size_t route_shared_bytes(const struct op *op) {
    return 4 * op->in[ROUTE_LOGITS].shape[1] * sizeof(float);
}

/* These have a thread for each element of their result. */
static const enum kernel element_kernels[OP_KIND_COUNT] = {
    [OP_EMBED] = KERNEL_embed,        [OP_GATHER] = KERNEL_gather,
    [OP_JOIN] = KERNEL_join,          [OP_ADD] = KERNEL_pointwise,
    [OP_MULTIPLY] = KERNEL_pointwise, [OP_ACTIVATE] = KERNEL_pointwise,
    [OP_SCALE] = KERNEL_pointwise,    [OP_COMBINE] = KERNEL_combine,
    [OP_POOL] = KERNEL_pool,          [OP_SLICE] = KERNEL_slice};

static void lower_kind(struct lowering *l) {
    const struct op *op = l->op;
    const struct tensor *cache = &op->in[KV_KEYS];
    size_t width = op->in[0].shape[1];
    switch (op->kind) {
    case OP_MATMUL:
    case OP_GROUPED_MATMUL:
        lower_product(l);
        break;
    case OP_ATTENTION:
    case OP_LATENT_ATTENTION:
        lower_attention(l);
        break;
    case OP_INDEX:
        lower_index(l);
        break;
    case OP_SAMPLE:
        lower_ranking(l, KERNEL_sample, width, 2 * width);
        break;
    case OP_SORT:
    case OP_TOP_K:
        lower_ranking(l, KERNEL_order, ordering_of_row(op, 0).k, 0);
        break;
    case OP_SCAN:
        emit_blocks(l, KERNEL_scan, div_up(width, op->params.array.row_length), 1,
                    min_size(width, op->params.array.row_length));
        break;
    case OP_SELECT:
        l->arguments.op.params.array.pivot = select_pivot(op);
        emit_blocks(l, KERNEL_select, 1, 1, width);
        break;
    case OP_NORM:
        emit_blocks(l, KERNEL_norm, l->n_rows, width / op_norm_columns(op), op_norm_columns(op));
        break;
    case OP_ROPE_TABLE:
        emit_items(l, KERNEL_rope_table, op->in[1].shape[1]);
        break;
    case OP_ROPE:
        emit_items(l, KERNEL_rope, width / op->params.head_size * WARP);
        break;
    case OP_KV_APPEND:
        emit_items(l, KERNEL_kv_append, 2 * cache->shape[1] * WARP);
        break;
    case OP_LATENT_APPEND:
        emit_items(l, KERNEL_latent_append, cache->shape[2]);
        break;
    case OP_FEED:
        emit(l, KERNEL_feed, div_up(l->n_rows, ELEMENT_THREADS), 1, ELEMENT_THREADS, 0);
        break;
    case OP_ROUTE:
        emit(l, KERNEL_route, l->n_rows, 1, min_size(ELEMENT_THREADS, round_up(width, WARP)),
             route_shared_bytes(op));
        break;
    case OP_HYPER_WEIGHTS:
        emit(l, KERNEL_hyper_weights, l->n_rows, 1, WARP,
             sizeof(float) * op->params.n_parts * op->params.n_parts);
        break;
    default:
        emit_items(l, element_kernels[op->kind], op->out[0].shape[1]);
    }
}

bool lower_is_possible(const struct op *op) {
    switch (op->kind) {
    case OP_BLOCK_SUM:
    case OP_ADD_CARRY:
    case OP_SEGMENT_SCAN:
    case OP_SEGMENT_DOT:
    case OP_TAKE:
    case OP_HISTOGRAM:
    case OP_SEARCH:
    case OP_TRI_INVERSE:
    case OP_PAIRWISE:
    case OP_DELTA:
        return false;
    case OP_GATHER:
        return op->in[1].type == DTYPE_F32 || op->in[1].type == DTYPE_I32;
    case OP_ATTENTION:
    case OP_LATENT_ATTENTION:
        return attention_shared_bytes(op) <= MOST_SHARED_BYTES;
    case OP_INDEX:
        return index_shared_bytes(op) <= MOST_SHARED_BYTES;
    case OP_ROUTE:
        return route_shared_bytes(op) <= MOST_SHARED_BYTES;
    default:
        return true;
    }
}

size_t lower(const struct op *op, void *workspace, struct launches *launches) {
    struct lowering l = {{*op}, op, op->in[0].shape[0], workspace, 0, launches};
    if (l.n_rows > 0)
        lower_kind(&l);
    return l.n_bytes;
}

/* Packed rows are at most as large as the rows themselves, and each expert may leave a group
 * unfilled. */
size_t lower_most_workspace(const struct step_limits *most) {
    size_t n_pairs = most->n_rows * most->n_chosen + GROUP * most->n_experts;
    size_t packed = sizeof(float) * max_size(2 * round_up(most->n_rows, GROUP) * most->row_width,
                                             n_pairs * round_up(most->pair_width, CHUNK));
    size_t sampling = min_size(most->n_logit_rows, MOST_RANKING_BLOCKS) *
                      (ranks_for(most->n_vocab) + most->n_vocab) * sizeof(uint64_t);
    return max_size(max_size(packed, sampling), MOST_INDEX_BYTES);
}
