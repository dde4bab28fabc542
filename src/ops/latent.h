/* latent: the operands of the operators on caches of records.
 *
 * A record is one vector that all heads share. A cache is [pages][slots][size] of F32, F16 or Q8_0,
 * and its strides are in bytes. It has an entry for each position or, with a rate, for each whole
 * group of so many, which lies in the page of the group's last position. Rows find their pages as
 * in ops/attention.h, whose inputs these operators share.
 *
 * OP_LATENT_APPEND rounds into the cache each row that ends a group.
 *
 * OP_LATENT_ATTENTION takes a record as the key, and its first `head_size` elements as the value. A
 * row attends to the sink, to the pooled entries so far, and to its span of the records, in that
 * order, with the arithmetic and the segments of OP_ATTENTION by the entries' numbers. A selection
 * restricts the pooled entries, or if there are none, the records.
 *
 * OP_INDEX makes that selection: the `n_parts` best entries so far, ties to the lower, in ascending
 * order. A score is the sum over the heads of weight * max(0, query . key), in 16 partial sums.
 *
 * OP_POOL reads F32 records of values and then as many gates. For a row that ends a group it
 * gives each channel's mean over the group, weighted by the softmax of gate plus bias, and for any
 * other zeros. If the values are twice as wide as the result, their first halves count for the
 * next group and their second halves for their own. */
#pragma once

#include "ops/arrays/arrays.h"
#include "ops/attention.h"

enum {
    LATENT_RECORDS = KV_KEYS,
    LATENT_POOLED = KV_VALUES,            /* attention; may be absent */
    LATENT_POOLED_STARTS = KV_VALUE_ROWS, /* its page starts */
    LATENT_SELECTION = KV_SINKS + 1,      /* attention; may be absent; I32 [rows][k] */
    INDEX_WEIGHTS = KV_SINKS,             /* [rows][heads] */
    POOL_BIAS = KV_SINKS                  /* [1][rate * gates] */
};

/* Some entries of one sequence in one cache: those from `first` up to `end`, or with a list, the
 * ones that it has in those places. */
struct entries {
    const struct tensor *cache;
    const int32_t *pages;
    size_t rate, first, end;
    const int32_t *list;
};

HOST_DEVICE static inline size_t entries_number(const struct entries *entries, size_t i) {
    return entries->list ? (size_t)entries->list[i] : i;
}

HOST_DEVICE static inline void *entries_record(const struct entries *entries, size_t i) {
    size_t position = (entries_number(entries, i) + 1) * entries->rate - 1;
    return (char *)entries->cache->data +
           (size_t)entries->pages[position / KV_PAGE_TOKENS] * entries->cache->stride[0] +
           position % KV_PAGE_TOKENS / entries->rate * entries->cache->stride[1];
}

/* All of LATENT_RECORDS up to a row's position, at the operator's rate. */
HOST_DEVICE static inline struct entries latent_entries(const struct op *op, size_t row) {
    size_t rate = max_size(1, op->params.rate);
    return (struct entries){&op->in[LATENT_RECORDS], kv_row_pages(op, row), rate, 0,
                            (tensor_index(&op->in[KV_POSITIONS], row) + 1) / rate};
}

/* What a row of OP_LATENT_ATTENTION has yet to attend to. */
struct latent_walk {
    struct entries pooled, own;
};

HOST_DEVICE static inline struct latent_walk latent_walk_begin(const struct op *op, size_t row) {
    struct attention_span span = attention_row_span(op, row);
    struct latent_walk walk = {
        .own = {&op->in[LATENT_RECORDS], kv_row_pages(op, row), 1, span.first, span.end}};
    if (tensor_exists(&op->in[LATENT_POOLED])) {
        walk.pooled = latent_entries(op, row);
        walk.pooled.cache = &op->in[LATENT_POOLED];
        walk.pooled.pages = (const int32_t *)op->in[KV_PAGES].data +
                            tensor_index(&op->in[LATENT_POOLED_STARTS], row);
    }
    const struct tensor *selection = &op->in[LATENT_SELECTION];
    if (tensor_exists(selection)) {
        struct entries *selected = walk.pooled.cache ? &walk.pooled : &walk.own;
        selected->list = (const int32_t *)selection->data + row * selection->stride[0];
        selected->end = min_size(selected->end, selection->shape[1]);
    }
    return walk;
}

/* Gives the next segment that has entries. Returns false after the last. */
bool latent_walk_next(struct latent_walk *walk, struct entries *segment);

/* Writes a row of OP_INDEX from the scores of n entries, which are read only if not all fit. The
 * scratch is that for ordering n. */
void index_select(const float *scores, size_t n, size_t k, order_fn *order, void *scratch,
                  int32_t *selection);

HOST_DEVICE static inline size_t index_most_entries(const struct op *op) {
    return max_size(1, op->params.n_positions / max_size(1, op->params.rate));
}
