/* Pooling a group of tokens into one entry. */
#include "ops/definitions.h"
#include "ops/latent.h"

enum {
    RUN = 64 /* channels at a time */
};

/* Gives n channels from `channel` on, of the group that ends with the last of the tokens. */
static void pool_run_of(const struct op *op, const struct entries *tokens, size_t channel, size_t n,
                        float *y) {
    size_t rate = op->params.rate, size = op->out[0].shape[1];
    size_t n_values = tokens->cache->shape[2] / 2;
    size_t first = tokens->end - min_size(tokens->end, n_values / size * rate);
    float highest[RUN], totals[RUN] = {0};
    for (size_t c = 0; c < n; c++)
        highest[c] = -INFINITY;
    for (int is_summing = 0; is_summing < 2; is_summing++) {
        for (size_t p = first; p < tokens->end; p++) {
            size_t at = channel + (p + rate < tokens->end ? 0 : n_values - size);
            const float *values = (const float *)entries_record(tokens, p) + at;
            const float *bias = (const float *)op->in[POOL_BIAS].data + p % rate * n_values + at;
            for (size_t c = 0; c < n; c++) {
                float gate = values[n_values + c] + bias[c];
                if (!is_summing) {
                    highest[c] = gate > highest[c] ? gate : highest[c];
                    continue;
                }
                float weight = fmath_exp(gate - highest[c]);
                totals[c] += weight;
                y[c] = fmaf(weight, values[c], y[c]);
            }
        }
    }
    for (size_t c = 0; c < n; c++)
        y[c] /= totals[c];
}

void define_pool(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t size = op->out[0].shape[1];
    for (size_t row = first; row < end; row++) {
        float *y = memset(tensor_floats(&op->out[0], row), 0, size * sizeof *y);
        size_t n_tokens = tensor_index(&op->in[KV_POSITIONS], row) + 1;
        if (n_tokens % op->params.rate != 0)
            continue;
        struct entries tokens = {&op->in[LATENT_RECORDS], kv_row_pages(op, row), 1, 0, n_tokens};
        for (size_t channel = 0; channel < size; channel += RUN)
            pool_run_of(op, &tokens, channel, min_size(RUN, size - channel), y + channel);
    }
}
