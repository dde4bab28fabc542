/* Storing records, and attending to them. */
#include "ops/latent.h"

#include "ops/convert.h"
#include "ops/definitions.h"

void define_latent_append(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    const struct tensor *cache = &op->in[LATENT_RECORDS];
    for (size_t row = first; row < end; row++) {
        size_t n_tokens = tensor_index(&op->in[KV_POSITIONS], row) + 1;
        if (!kv_is_stored(op, row) || n_tokens % max_size(1, op->params.rate) != 0)
            continue;
        struct entries entries = latent_entries(op, row);
        const float *x = tensor_floats(&op->in[KV_ROWS], row);
        void *record = entries_record(&entries, entries.end - 1);
        if (cache->type != DTYPE_F16)
            convert_from_f32(cache->type, x, cache->shape[2], record);
        for (size_t d = 0; cache->type == DTYPE_F16 && d < cache->shape[2]; d++)
            ((uint16_t *)record)[d] = f16_from_f32_saturating(x[d]);
    }
}

bool latent_walk_next(struct latent_walk *walk, struct entries *segment) {
    struct entries *rest = walk->pooled.first < walk->pooled.end ? &walk->pooled : &walk->own;
    if (rest->first == rest->end)
        return false;
    *segment = *rest;
    size_t limit = round_up(entries_number(rest, rest->first) + 1, ATTENTION_SEGMENT);
    if (!rest->list)
        rest->first = min_size(rest->end, limit);
    while (rest->first < rest->end && entries_number(rest, rest->first) < limit)
        rest->first++;
    segment->end = rest->first;
    return true;
}

static struct softmax_state attend_segment(const struct op *op, const struct entries *segment,
                                           const float *query, float *record, float *weighted) {
    const struct tensor *cache = segment->cache;
    float scores[ATTENTION_SEGMENT], highest = -INFINITY, totals[SUM_LANES] = {0};
    for (size_t i = segment->first; i < segment->end; i++) {
        convert_to_f32(cache->type, entries_record(segment, i), cache->shape[2], record);
        float dot = 0.0f;
        for (size_t d = 0; d < cache->shape[2]; d++)
            dot = fmaf(query[d], record[d], dot);
        float score = scores[i - segment->first] = dot * op->params.scale;
        highest = score > highest ? score : highest;
    }
    memset(weighted, 0, op->params.head_size * sizeof *weighted);
    for (size_t i = segment->first; i < segment->end; i++) {
        convert_to_f32(cache->type, entries_record(segment, i), cache->shape[2], record);
        float weight = fmath_exp(scores[i - segment->first] - highest);
        totals[entries_number(segment, i) % SUM_LANES] += weight;
        for (size_t d = 0; d < op->params.head_size; d++)
            weighted[d] = fmaf(weight, record[d], weighted[d]);
    }
    return (struct softmax_state){highest, fmath_fold(totals)};
}

static void attend(const struct op *op, size_t row, size_t head, float *scratch) {
    size_t size = op->in[LATENT_RECORDS].shape[2], n = op->params.head_size;
    const float *query = tensor_floats(&op->in[KV_ROWS], row) + head * size;
    float *y = memset(tensor_floats(&op->out[0], row) + head * n, 0, n * sizeof *y);
    struct softmax_state state = softmax_begin(op, head);
    struct latent_walk walk = latent_walk_begin(op, row);
    for (struct entries segment; latent_walk_next(&walk, &segment);) {
        struct softmax_state next = attend_segment(op, &segment, query, scratch, scratch + size);
        softmax_add_segment(&state, next, scratch + size, n, y);
    }
    float inverse = 1.0f / state.total;
    for (size_t d = 0; d < n; d++)
        y[d] *= inverse;
}

void define_latent_attention(const struct op *op, size_t first, size_t end, void *scratch) {
    for (size_t row = first; row < end; row++)
        for (size_t head = 0; head < op->out[0].shape[1] / op->params.head_size; head++)
            attend(op, row, head, scratch);
}

size_t latent_scratch_bytes(const struct op *op) {
    return 2 * op->in[LATENT_RECORDS].shape[2] * sizeof(float);
}
