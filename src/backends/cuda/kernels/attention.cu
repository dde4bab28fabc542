/* Paged attention, over heads or over records, in the order of the definitions.
 *
 * A block has up to eight queries that share their keys, and takes a segment in three phases: a
 * thread for each position chains over the head, a warp for each query forms the softmax, and a
 * thread for each channel chains over the positions. With few rows, each segment gets a block of
 * its own, and merge_segments takes their results in ascending order. */
#include "backends/cuda/kernels/cache.h"

/* The weight of a position that a query does not see. It is skipped, not multiplied. */
#define UNSEEN (-1.0f)

/* The queries of some neighbouring rows of one sequence, row by row. */
struct queries {
    const struct op *op;
    bool has_records;
    size_t first_row, n_rows, first_head, n_heads, kv_head;
    unsigned count;
};

DEVICE struct attention_memory *attention_memory(void) {
    return (struct attention_memory *)shared_memory();
}

DEVICE struct words4 *shared_queries(void) {
    return (struct words4 *)(attention_memory() + 1);
}

DEVICE float *shared_weight(unsigned i, unsigned query) {
    return (float *)attention_memory()->weights + i * TILE_QUERIES + query;
}

/* ---- Segments ---- */

DEVICE size_t segment_count(const struct entries *all) {
    if (all->first == all->end)
        return 0;
    return entries_number(all, all->end - 1) / ATTENTION_SEGMENT + 1 -
           entries_number(all, all->first) / ATTENTION_SEGMENT;
}

/* The first entry whose number is at least this. */
DEVICE size_t entry_from(const struct entries *all, size_t number) {
    size_t low = all->first, high = all->end;
    while (all->list && low < high) {
        size_t middle = (low + high) / 2;
        if (entries_number(all, middle) < number)
            low = middle + 1;
        else
            high = middle;
    }
    return all->list ? low : min_size(max_size(number, low), high);
}

DEVICE size_t walk_length(const struct latent_walk *walk) {
    return segment_count(&walk->pooled) + segment_count(&walk->own);
}

/* A selection may leave it empty. */
DEVICE struct entries walk_segment(const struct latent_walk *walk, size_t index) {
    size_t n_pooled = segment_count(&walk->pooled);
    struct entries all = index < n_pooled ? walk->pooled : walk->own, segment = all;
    size_t number = entries_number(&all, all.first) / ATTENTION_SEGMENT +
                    (index < n_pooled ? index : index - n_pooled);
    segment.first = entry_from(&all, number * ATTENTION_SEGMENT);
    segment.end = entry_from(&all, (number + 1) * ATTENTION_SEGMENT);
    return segment;
}

/* ---- The three phases ---- */

DEVICE void score_as(enum dtype type, unsigned step, const void *key, unsigned size, float scale,
                     float dots[TILE_QUERIES]) {
    UNROLL_BY(8)
    for (unsigned d = 0; d < size; d++) {
        float element = cache_element(type, key, d * step, scale);
        struct words4 low = shared_queries()[2 * d], high = shared_queries()[2 * d + 1];
        UNROLL
        for (unsigned q = 0; q < TILE_QUERIES; q++)
            dots[q] = fmaf(f32_from_bits(q < 4 ? low.at[q % 4] : high.at[q % 4]), element, dots[q]);
    }
}

/* Also notes where the position's value is, and which queries see it. */
DEVICE void score_position(const struct queries *queries, const struct entries *segment) {
    const struct op *op = queries->op;
    struct attention_memory *memory = attention_memory();
    unsigned i = thread_index(), size = (unsigned)segment->cache->shape[2], step = 1, seen_by = 0;
    size_t p = segment->first + i, head = queries->kv_head;
    enum dtype type = segment->cache->type;
    const void *key;
    float scale = 1.0f, dots[TILE_QUERIES] = {0};
    if (queries->has_records) {
        memory->values[i] = key = entries_record(segment, p);
    } else {
        step = KV_PAGE_TOKENS;
        key = element_at(type, op->in[KV_KEYS].data, kv_key_index(op, segment->pages, head, p));
        memory->values[i] =
            element_at(type, op->in[KV_VALUES].data, kv_value_index(op, segment->pages, head, p));
        for (unsigned d = 0; d < size; d += 32)
            prefetch(element_at(type, memory->values[i], d));
    }
    if (!queries->has_records && type == DTYPE_I8) {
        scale = *kv_scales(&op->in[KV_KEYS], segment->pages, head, p);
        memory->value_scales[i] = *kv_scales(&op->in[KV_VALUES], segment->pages, head, p);
    }
    if (type == DTYPE_F16)
        score_as(DTYPE_F16, step, key, size, scale, dots);
    else if (type == DTYPE_F32)
        score_as(DTYPE_F32, step, key, size, scale, dots);
    else
        score_as(queries->has_records ? DTYPE_Q8_0 : DTYPE_I8, step, key, size, scale, dots);
    UNROLL
    for (unsigned q = 0; q < TILE_QUERIES; q++) {
        *shared_weight(i, q) = dots[q] * op->params.scale;
        if (q < queries->count &&
            (queries->has_records || (p >= memory->spans[q].first && p < memory->spans[q].end)))
            seen_by |= 1u << q;
    }
    memory->seen_by[i] = (uint8_t)seen_by;
}

/* warp: turns a query's scores into weights. The total is zero if it sees none. */
DEVICE struct softmax_state weigh_positions(const struct entries *segment, unsigned q) {
    const uint8_t *seen_by = attention_memory()->seen_by;
    unsigned n = (unsigned)(segment->end - segment->first), lane = lane_index();
    float highest = -INFINITY, total = 0.0f;
    for (unsigned i = lane; i < n; i += WARP)
        if (seen_by[i] >> q & 1 && *shared_weight(i, q) > highest)
            highest = *shared_weight(i, q);
    for (unsigned mask = WARP / 2; mask > 0; mask /= 2) {
        float other = shuffle_float(highest, lane ^ mask);
        highest = other > highest ? other : highest;
    }
    for (unsigned i = lane; i < n; i += WARP)
        *shared_weight(i, q) =
            seen_by[i] >> q & 1 ? fmath_exp(*shared_weight(i, q) - highest) : UNSEEN;
    sync_warp();
    unsigned first = segment->list ? 0 : (lane - (unsigned)segment->first) % SUM_LANES;
    for (unsigned i = first; lane < SUM_LANES && i < n; i += segment->list ? 1 : SUM_LANES)
        if (entries_number(segment, segment->first + i) % SUM_LANES == lane && seen_by[i] >> q & 1)
            total += *shared_weight(i, q);
    struct softmax_state state = {highest, lanes_fold(total)};
    return state;
}

/* The two halves of softmax_add_segment. */
DEVICE struct merge merge_state(struct softmax_state *state, struct softmax_state next) {
    struct merge merge = {0.0f, 0.0f, next.total != 0, state->total == 0};
    if (merge.is_wanted && merge.is_first)
        *state = next;
    else if (merge.is_wanted)
        softmax_merge(state, next, &merge.state_factor, &merge.next_factor);
    return merge;
}

DEVICE float merge_channel(struct merge merge, float y, float weighted) {
    return merge.is_first ? weighted : fmaf(y, merge.state_factor, weighted * merge.next_factor);
}

DEVICE void sum_as(enum dtype type, unsigned n, unsigned d, unsigned quad, float sums[4]) {
    const struct attention_memory *memory = attention_memory();
    UNROLL_BY(8)
    for (unsigned i = 0; i < n; i++) {
        float value = cache_element(type, memory->values[i], d,
                                    type == DTYPE_I8 ? memory->value_scales[i] : 1.0f);
        struct words4 weights = memory->weights[i][quad];
        UNROLL
        for (unsigned q = 0; q < 4; q++)
            if (f32_from_bits(weights.at[q]) != UNSEEN)
                sums[q] = fmaf(f32_from_bits(weights.at[q]), value, sums[q]);
    }
}

/* An item is one channel of four queries. */
DEVICE void sum_values(const struct queries *queries, const struct entries *segment) {
    const struct attention_memory *memory = attention_memory();
    unsigned n = (unsigned)(segment->end - segment->first),
             size = (unsigned)attention_value_size(queries->op);
    for (unsigned item = thread_index(); item < size * ((queries->count + 3) / 4);
         item += ATTENTION_SEGMENT) {
        unsigned d = item % size, quad = item / size;
        float sums[4] = {0};
        if (segment->cache->type == DTYPE_F16)
            sum_as(DTYPE_F16, n, d, quad, sums);
        else if (segment->cache->type == DTYPE_F32)
            sum_as(DTYPE_F32, n, d, quad, sums);
        else
            sum_as(queries->has_records ? DTYPE_Q8_0 : DTYPE_I8, n, d, quad, sums);
        UNROLL
        for (unsigned i = 0; i < 4; i++) {
            unsigned q = 4 * quad + i;
            if (q < queries->count && memory->merges[q].is_wanted)
                memory->results[q][d] =
                    merge_channel(memory->merges[q], memory->results[q][d], sums[i]);
        }
    }
}

DEVICE void attend_segment(const struct queries *queries, const struct entries *segment) {
    struct attention_memory *memory = attention_memory();
    if (thread_index() < segment->end - segment->first)
        score_position(queries, segment);
    sync_block();
    if (warp_index() < queries->count) {
        struct softmax_state next = weigh_positions(segment, warp_index());
        if (lane_index() == 0)
            memory->merges[warp_index()] = merge_state(&memory->states[warp_index()], next);
    }
    sync_block();
    sum_values(queries, segment);
    sync_block();
}

/* ---- A block ---- */

DEVICE float *partial_of(const struct arguments *args, size_t row, size_t head, size_t segment) {
    size_t query = row * attention_head_count(&args->op) + head;
    return args->attention.partials +
           (query * args->attention.most_segments + segment) * attention_partial_size(&args->op);
}

/* Warp q takes in query q, and begins its result. */
DEVICE void load_query(const struct arguments *args, const struct queries *queries) {
    const struct op *op = &args->op;
    struct attention_memory *memory = attention_memory();
    unsigned q = warp_index(), size = (unsigned)op->in[KV_KEYS].shape[2];
    size_t row = queries->first_row + q / queries->n_heads,
           head = queries->first_head + q % queries->n_heads;
    for (unsigned d = lane_index(); d < size; d += WARP)
        ((float *)shared_queries())[d * TILE_QUERIES + q] =
            q < queries->count ? tensor_floats(&op->in[KV_ROWS], row)[head * size + d] : 0.0f;
    if (q >= queries->count)
        return;
    bool is_split = args->attention.partials != NULL;
    size_t n = attention_value_size(op);
    float *y = is_split ? partial_of(args, row, head, block_y()) + 2
                        : tensor_floats(&op->out[0], row) + head * n;
    for (size_t d = lane_index(); d < n; d += WARP)
        y[d] = 0.0f;
    if (lane_index() != 0)
        return;
    struct softmax_state empty = {0.0f, 0.0f};
    memory->results[q] = y;
    memory->spans[q] = attention_row_span(op, row);
    memory->states[q] = is_split ? empty : softmax_begin(op, head);
}

DEVICE void finish_query(const struct arguments *args) {
    struct softmax_state state = attention_memory()->states[warp_index()];
    float *y = attention_memory()->results[warp_index()], inverse = 1.0f / state.total;
    if (args->attention.partials && lane_index() == 0)
        ((struct softmax_state *)y)[-1] = state;
    for (size_t d = lane_index(); !args->attention.partials && d < attention_value_size(&args->op);
         d += WARP)
        y[d] *= inverse;
}

/* The rows have successive positions, so their spans leave no gap. */
DEVICE struct latent_walk walk_of_rows(const struct op *op, bool has_records, size_t first_row,
                                       size_t n_rows) {
    if (has_records)
        return latent_walk_begin(op, first_row);
    struct latent_walk walk = {{NULL},
                               {&op->in[KV_KEYS], kv_row_pages(op, first_row), 1, SIZE_MAX, 0}};
    for (size_t row = first_row; row < first_row + n_rows; row++) {
        struct attention_span span = attention_row_span(op, row);
        walk.own.first = min_size(walk.own.first, span.first);
        walk.own.end = max_size(walk.own.end, span.end);
    }
    return walk;
}

DEVICE void attend_rows(const struct arguments *args, const struct queries *queries) {
    struct latent_walk walk =
        walk_of_rows(&args->op, queries->has_records, queries->first_row, queries->n_rows);
    size_t end = walk_length(&walk);
    if (block_y() >= end)
        return;
    load_query(args, queries);
    sync_block();
    for (size_t index = block_y(); index < (args->attention.partials ? block_y() + 1 : end);
         index++) {
        struct entries segment = walk_segment(&walk, index);
        if (segment.first < segment.end)
            attend_segment(queries, &segment);
    }
    if (warp_index() < queries->count)
        finish_query(args);
    sync_block();
}

DEVICE bool follows(const struct op *op, size_t row) {
    return kv_row_pages(op, row) == kv_row_pages(op, row - 1) &&
           tensor_index(&op->in[KV_POSITIONS], row) ==
               tensor_index(&op->in[KV_POSITIONS], row - 1) + 1;
}

/* The last rows, which see the most, come first. */
DEVICE void attend_tile(const struct arguments *args, bool has_records) {
    const struct op *op = &args->op;
    const struct attention_plan *plan = &args->attention;
    unsigned n_kv_heads = (unsigned)attention_kv_heads(op),
             n_sharing = (unsigned)attention_head_count(op) / n_kv_heads;
    unsigned n_parts = (n_sharing + plan->tile_heads - 1) / plan->tile_heads,
             tile = grid_x() - 1 - block_x();
    unsigned kv_head = tile / n_parts % n_kv_heads, first = tile % n_parts * plan->tile_heads;
    struct queries queries = {op,
                              has_records,
                              (size_t)(tile / n_parts / n_kv_heads) * plan->tile_rows,
                              0,
                              kv_head * n_sharing + first,
                              min_size(plan->tile_heads, n_sharing - first),
                              kv_head};
    size_t end = min_size(queries.first_row + plan->tile_rows, op->in[KV_ROWS].shape[0]);
    for (; queries.first_row < end; queries.first_row += queries.n_rows) {
        queries.n_rows = 1;
        while (queries.first_row + queries.n_rows < end &&
               follows(op, queries.first_row + queries.n_rows))
            queries.n_rows++;
        queries.count = (unsigned)(queries.n_rows * queries.n_heads);
        attend_rows(args, &queries);
    }
}

KERNEL(attend_heads, ATTENTION_SEGMENT, 2) {
    attend_tile(args, false);
}

KERNEL(attend_records, ATTENTION_SEGMENT, 2) {
    attend_tile(args, true);
}

/* A thread has one element of a row of results. */
KERNEL(merge_segments, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t row = block_x(), n = attention_value_size(op), head = thread_item() / n;
    if (head >= attention_head_count(op))
        return;
    struct latent_walk walk = walk_of_rows(op, attends_to_records(op), row, 1);
    struct softmax_state state = softmax_begin(op, head);
    float y = 0.0f;
    UNROLL_BY(4)
    for (size_t index = 0, end = walk_length(&walk); index < end; index++) {
        const float *partial = partial_of(args, row, head, index);
        float weighted = partial[2 + thread_item() % n];
        struct merge merge = merge_state(&state, *(const struct softmax_state *)partial);
        y = merge.is_wanted ? merge_channel(merge, y, weighted) : y;
    }
    tensor_floats(&op->out[0], row)[thread_item()] = y * (1.0f / state.total);
}
