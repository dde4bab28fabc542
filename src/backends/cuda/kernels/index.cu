/* The indexer of sparse attention: every entry's score, and then the best of them. */
#include "backends/cuda/kernels/block.h"
#include "backends/cuda/kernels/cache.h"

/* Shared memory has 16 heads' queries, as [size][16], and then their weights. Heads past the last
 * are zeros. */
DEVICE void load_heads(const struct op *op, size_t row, size_t first_head) {
    size_t size = op->in[LATENT_RECORDS].shape[2], n_heads = op->in[INDEX_WEIGHTS].shape[1];
    EACH_OWN (i, (size + 1) * SUM_LANES) {
        size_t head = first_head + i % SUM_LANES, d = i / SUM_LANES;
        ((float *)shared_memory())[i] = head >= n_heads ? 0.0f
                                        : d < size
                                            ? tensor_floats(&op->in[KV_ROWS], row)[head * size + d]
                                            : tensor_floats(&op->in[INDEX_WEIGHTS], row)[head];
    }
}

DEVICE void add_heads(const struct tensor *keys, const void *key, float sums[SUM_LANES]) {
    const struct words4 *queries = (const struct words4 *)shared_memory();
    float dots[SUM_LANES] = {0};
    for (unsigned d = 0; d < keys->shape[2]; d++, queries += SUM_LANES / 4) {
        float element = cache_element(keys->type, key, d, 1.0f);
        UNROLL
        for (unsigned h = 0; h < SUM_LANES; h++)
            dots[h] = fmaf(f32_from_bits(queries[h / 4].at[h % 4]), element, dots[h]);
    }
    UNROLL
    for (unsigned h = 0; h < SUM_LANES; h++)
        sums[h] =
            fmaf(f32_from_bits(queries[h / 4].at[h % 4]), dots[h] > 0 ? dots[h] : 0.0f, sums[h]);
}

/* A thread has one entry of a row. */
KERNEL(index_scores, ELEMENT_THREADS) {
    const struct op *op = &args->op;
    size_t row = args->ranking.first_row + block_x(), i = thread_item();
    struct entries entries = latent_entries(op, row);
    if (entries.end <= op->params.n_parts || i - thread_index() >= entries.end)
        return;
    float sums[SUM_LANES] = {0};
    for (size_t head = 0; head < op->in[INDEX_WEIGHTS].shape[1]; head += SUM_LANES) {
        load_heads(op, row, head);
        sync_block();
        if (i < entries.end)
            add_heads(entries.cache, entries_record(&entries, i), sums);
        sync_block();
    }
    float sum = fmath_fold(sums) + 0.0f;
    if (i < entries.end)
        own_scores(&args->ranking)[i] = sum == sum ? sum : -INFINITY;
}

/* A block has one row. Without their keys, ranks sort by ascending position. */
KERNEL(index_select, MOST_THREADS) {
    const struct op *op = &args->op;
    size_t row = args->ranking.first_row + block_x();
    struct ordering scores = {DTYPE_F32, own_scores(&args->ranking), latent_entries(op, row).end,
                              op->params.n_parts, true};
    uint64_t *ranks = own_ranks(&args->ranking);
    int32_t *selection = tensor_ints(&op->out[0], row);
    if (scores.n <= scores.k) {
        EACH_OWN (i, scores.k)
            selection[i] = i < scores.n ? (int32_t)i : -1;
        return;
    }
    block_choose(&scores, ranks);
    EACH_OWN (i, scores.k)
        ranks[i] = (uint32_t)ranks[i];
    block_sort(ranks, scores.k);
    EACH_OWN (i, scores.k)
        selection[i] = (int32_t)rank_position(ranks[i]);
}
