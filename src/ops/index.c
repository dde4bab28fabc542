/* The indexer of sparse attention. */
#include "ops/convert.h"
#include "ops/definitions.h"
#include "ops/latent.h"

void index_select(const float *scores, size_t n, size_t k, order_fn *order, void *scratch,
                  int32_t *selection) {
    if (n <= k) {
        for (size_t i = 0; i < k; i++)
            selection[i] = i < n ? (int32_t)i : -1;
        return;
    }
    order(&(struct ordering){DTYPE_F32, scores, n, k, true, .positions = selection}, scratch);
    bool *is_chosen = memset(scratch, 0, n * sizeof *is_chosen);
    for (size_t i = 0; i < k; i++)
        is_chosen[selection[i]] = true;
    for (size_t i = 0, n_found = 0; n_found < k; n_found += is_chosen[i++])
        selection[n_found] = (int32_t)i;
}

static float score(const struct op *op, size_t row, const float *key) {
    size_t size = op->in[LATENT_RECORDS].shape[2];
    const float *query = tensor_floats(&op->in[KV_ROWS], row);
    const float *weights = tensor_floats(&op->in[INDEX_WEIGHTS], row);
    float sums[SUM_LANES] = {0};
    for (size_t head = 0; head < op->in[INDEX_WEIGHTS].shape[1]; head++, query += size) {
        float dot = 0.0f;
        for (size_t d = 0; d < size; d++)
            dot = fmaf(query[d], key[d], dot);
        sums[head % SUM_LANES] = fmaf(weights[head], dot > 0 ? dot : 0.0f, sums[head % SUM_LANES]);
    }
    float sum = fmath_fold(sums) + 0.0f; /* so that -0 ranks as 0 */
    return sum == sum ? sum : -INFINITY;
}

void define_index(const struct op *op, size_t first, size_t end, void *scratch) {
    const struct tensor *keys = &op->in[LATENT_RECORDS];
    size_t most = index_most_entries(op), k = op->params.n_parts;
    float *scores = (float *)((char *)scratch + ordering_scratch_bytes(most)), *key = scores + most;
    for (size_t row = first; row < end; row++) {
        struct entries entries = latent_entries(op, row);
        for (size_t i = 0; entries.end > k && i < entries.end; i++) {
            convert_to_f32(keys->type, entries_record(&entries, i), keys->shape[2], key);
            scores[i] = score(op, row, key);
        }
        index_select(scores, entries.end, k, order_row, scratch, tensor_row(&op->out[0], row));
    }
}

size_t index_scratch_bytes(const struct op *op) {
    size_t most = index_most_entries(op);
    return ordering_scratch_bytes(most) + (most + op->in[LATENT_RECORDS].shape[2]) * sizeof(float);
}
