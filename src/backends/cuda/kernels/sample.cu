/* Sampling, with a block for each row. Only a struct sample_result leaves the device. */
#include "backends/cuda/kernels/block.h"
#include "ops/sample.h"

enum {
    FIRST_NUCLEUS = 256 /* tokens that top-p ranks before it tries eight times as many */
};

struct sampler {
    const struct op *op;
    const struct sample_settings *settings;
    const float *logits;
    size_t n_vocab;
    float *scores, *sums;
    uint64_t *ranks;
};

DEVICE size_t block_argmax(const float *x, size_t n) {
    uint64_t best = 0;
    UNROLL_BY(4)
    EACH_OWN (t, n)
        best = larger_u64(best, rank_of_float(x[t] + 0.0f, t));
    return rank_position(block_max(best));
}

/* Ranks the best k scores, and returns how many of them reach `floor`. */
DEVICE size_t rank_best(const struct sampler *s, size_t k, float floor) {
    struct ordering row = {DTYPE_F32, s->scores, s->n_vocab, k, true};
    uint32_t n_own = 0;
    block_choose(&row, s->ranks);
    block_sort(s->ranks, k);
    EACH_OWN (i, k)
        n_own += !(s->scores[rank_position(s->ranks[i])] < floor);
    return block_count(n_own);
}

/* A token belongs to one thread throughout, so its adjustments keep their order. */
DEVICE void adjust(const struct sampler *s) {
    const struct sample_settings *settings = s->settings;
    EACH_OWN (t, s->n_vocab)
        s->scores[t] = s->logits[t];
    for (size_t i = 0; i < settings->n_adjustments; i++) {
        const struct sample_adjustment *entry = (const struct sample_adjustment *)tensor_bytes(
            &s->op->in[SAMPLE_ADJUSTMENTS], settings->first_adjustment + i);
        if ((unsigned)entry->token % thread_count() == thread_index())
            s->scores[entry->token] = sample_adjusted(settings, entry, s->scores[entry->token]);
    }
    if (!settings->has_mask)
        return;
    const int32_t *mask = tensor_ints(&s->op->in[SAMPLE_MASKS], settings->first_mask_word);
    EACH_OWN (t, s->n_vocab)
        if (!((uint32_t)mask[t / 32] >> t % 32 & 1))
            s->scores[t] = -INFINITY;
}

/* As sample_cut. A scan never depends on later input, so top-p may stop at the token
 * that crosses. */
DEVICE size_t cut(const struct sampler *s) {
    bool has_top_k = sample_has_top_k(s->settings, s->n_vocab);
    float row_total =
        has_top_k ? 0.0f : block_row_sum(ADD_EXPONENTIALS, s->scores, s->n_vocab, 0.0f);
    for (size_t k = has_top_k ? s->settings->top_k : (size_t)FIRST_NUCLEUS;; k *= 8) {
        size_t n = rank_best(s, min_size(k, s->n_vocab), SAMPLE_FLOOR);
        if (s->settings->top_p >= 1.0f)
            return n;
        EACH_OWN (i, n)
            s->sums[i] = fmath_exp(s->scores[rank_position(s->ranks[i])]);
        block_scan(DTYPE_F32, s->sums, n, 0, (uint32_t *)s->sums);
        float share = s->settings->top_p * (has_top_k ? s->sums[n - 1] : row_total);
        uint32_t n_own = 0;
        EACH_OWN (i, n)
            n_own += s->sums[i] < share;
        size_t n_below = block_count(n_own);
        if (has_top_k || n_below < n || n < k || k >= s->n_vocab)
            return min_size(n, n_below + 1);
    }
}

/* The noise is at most -log(v), which the hash's leading zeros bound. That spares nearly all tokens
 * the two logarithms. */
DEVICE int32_t draw(const struct sampler *s, size_t likeliest) {
    bool is_cut = sample_has_top_k(s->settings, s->n_vocab) || s->settings->top_p < 1.0f;
    size_t n = is_cut ? cut(s) : s->n_vocab;
    const int32_t *ids = (const int32_t *)s->op->in[SAMPLE_TOKEN_IDS].data;
    struct sample_key key = sample_key(s->settings);
    float highest = sample_noise(key, sample_token_id(ids, likeliest));
    uint64_t best = 0;
    EACH_OWN (i, n) {
        size_t t = is_cut ? rank_position(s->ranks[i]) : i, id = sample_token_id(ids, t);
        float score = s->scores[t],
              most_noise = 0.7f * (float)(leading_zeros(sample_hash(key, id)) + 1);
        if (score < SAMPLE_FLOOR || score + most_noise < highest ||
            fmath_exp(score) < s->settings->min_p)
            continue;
        float value = score + sample_noise(key, id);
        best = larger_u64(best, rank_of_float(value + 0.0f, t));
    }
    best = block_max(best);
    return (int32_t)(best ? rank_position(best) : likeliest);
}

DEVICE int32_t pick(const struct sampler *s) {
    adjust(s);
    size_t best = block_argmax(s->scores, s->n_vocab);
    float highest = s->scores[best];
    if (magnitude_bits(highest) >= F32_INFINITY_BITS)
        return SAMPLE_FAILED;
    if (s->settings->temperature == 0.0f)
        return (int32_t)best;
    sync_block();
    EACH_OWN (t, s->n_vocab)
        s->scores[t] = (s->scores[t] - highest) / s->settings->temperature + 0.0f;
    return draw(s, block_argmax(s->scores, s->n_vocab)); /* dividing may have made new ties */
}

DEVICE void report(const struct sampler *s, int32_t token, float highest, float total,
                   struct sample_result *result) {
    bool has_top = token != SAMPLE_FAILED && s->settings->n_top > 0;
    uint32_t n_better = 0, n_top = 0;
    sync_block();
    if (has_top) {
        uint64_t own = rank_of_float(s->logits[token] + 0.0f, (size_t)token);
        EACH_OWN (t, s->n_vocab)
            n_better += rank_of_float(s->scores[t] = s->logits[t] + 0.0f, t) > own;
        n_better = block_count(n_better);
        n_top = (uint32_t)rank_best(s, min_size(s->settings->n_top, s->n_vocab), -0x1.fffffep127f);
    }
    double log_total = token == SAMPLE_FAILED ? 0 : fmath_log(total);
    EACH_OWN (i, ISOTILE_MAX_TOP_LOGPROBS) {
        uint32_t t = i < n_top ? rank_position(s->ranks[i]) : 0;
        result->top[i].token = (int32_t)t;
        result->top[i].logprob =
            i < n_top ? sample_logprob(s->scores[t], highest, log_total) : 0.0f;
    }
    if (thread_index() != 0)
        return;
    const int32_t *ids = (const int32_t *)s->op->in[SAMPLE_TOKEN_IDS].data;
    result->token = token == SAMPLE_FAILED ? token : (int32_t)sample_token_id(ids, (size_t)token);
    result->logprob =
        token == SAMPLE_FAILED ? 0.0f : sample_logprob(s->logits[token], highest, log_total);
    result->rank = has_top ? n_better + 1 : 0;
    result->n_top = n_top;
}

KERNEL(sample, MOST_THREADS, 1) {
    const struct op *op = &args->op;
    size_t n_vocab = op->in[SAMPLE_LOGITS].shape[1];
    size_t row = args->ranking.first_row + block_x();
    struct sampler s = {op,
                        (const struct sample_settings *)tensor_bytes(&op->in[SAMPLE_SETTINGS], row),
                        tensor_floats(&op->in[SAMPLE_LOGITS], row),
                        n_vocab,
                        own_scores(&args->ranking),
                        own_scores(&args->ranking) + n_vocab,
                        own_ranks(&args->ranking)};
    float highest = s.logits[block_argmax(s.logits, n_vocab)];
    float total = block_row_sum(ADD_EXPONENTIALS, s.logits, n_vocab, highest);
    int32_t token = total != total                 ? (int32_t)SAMPLE_FAILED
                    : s.settings->forced_token < 0 ? pick(&s)
                                                   : s.settings->forced_token;
    report(&s, token, highest, total, (struct sample_result *)tensor_bytes(&op->out[0], row));
}
