#include "ops/sample.h"

#include "ops/definitions.h"

#include <float.h>

size_t sample_scratch_bytes(const struct op *op) {
    size_t n_vocab = op->in[SAMPLE_LOGITS].shape[1];
    return ordering_scratch_bytes(n_vocab) + n_vocab * (2 * sizeof(float) + sizeof(int32_t));
}

struct sample_tools sample_tools(order_fn *order, scan_floats_fn *scan, void *scratch,
                                 size_t n_vocab) {
    float *floats = (float *)((char *)scratch + ordering_scratch_bytes(n_vocab));
    return (struct sample_tools){
        order, scan, scratch, floats, floats + n_vocab, (int32_t *)(floats + 2 * n_vocab)};
}

/* Puts the best tokens into `ranked` and their scores into `masses`. Returns how many of them reach
 * `floor`. */
static size_t rank_best(const struct sample_tools *tools, size_t n_vocab, size_t n_best,
                        float floor) {
    tools->order(&(struct ordering){DTYPE_F32, tools->scores, n_vocab, n_best, .descends = true,
                                    tools->masses, tools->ranked},
                 tools->order_scratch);
    while (n_best > 0 && tools->masses[n_best - 1] < floor)
        n_best--;
    return n_best;
}

void sample_adjust(const struct op *op, const struct sample_settings *settings, float *logits) {
    for (size_t i = 0; i < settings->n_adjustments; i++) {
        const struct sample_adjustment *entry =
            tensor_row(&op->in[SAMPLE_ADJUSTMENTS], settings->first_adjustment + i);
        logits[entry->token] = sample_adjusted(settings, entry, logits[entry->token]);
    }
}

static void apply_mask(const uint32_t *mask, size_t n_vocab, float *logits) {
    for (size_t t = 0; t < n_vocab; t++)
        if (!(mask[t / 32] >> t % 32 & 1))
            logits[t] = -INFINITY;
}

/* Ranks the result's token, and lists the best `n_wanted` with their logits. */
static void find_top(const float *logits, size_t n_vocab, size_t n_wanted,
                     const struct sample_tools *tools, struct sample_result *result) {
    size_t own = (size_t)result->token;
    uint32_t n_better = 0;
    for (size_t t = 0; t < n_vocab; t++) {
        n_better += t < own ? logits[t] >= logits[own] : logits[t] > logits[own];
        tools->scores[t] = logits[t] + 0.0f; /* the zeros rank as equals */
    }
    result->rank = n_better + 1;
    result->n_top = (uint32_t)rank_best(tools, n_vocab, min_size(n_wanted, n_vocab), -FLT_MAX);
    for (size_t i = 0; i < result->n_top; i++)
        result->top[i] = (isotile_logprob){tools->ranked[i], tools->masses[i]};
}

void sample_report(const struct op *op, size_t row, int32_t token, float highest, float total,
                   const struct sample_tools *tools) {
    struct sample_result *result = tensor_row(&op->out[0], row);
    *result = (struct sample_result){token};
    if (token == SAMPLE_FAILED)
        return;
    const struct sample_settings *settings = tensor_row(&op->in[SAMPLE_SETTINGS], row);
    const float *logits = tensor_floats(&op->in[SAMPLE_LOGITS], row);
    double log_total = fmath_log(total);
    result->logprob = sample_logprob(logits[token], highest, log_total);
    if (settings->n_top > 0)
        find_top(logits, op->in[SAMPLE_LOGITS].shape[1], settings->n_top, tools, result);
    for (size_t i = 0; i < result->n_top; i++)
        result->top[i].logprob = sample_logprob(result->top[i].logprob, highest, log_total);
    result->token = (int32_t)sample_token_id(op->in[SAMPLE_TOKEN_IDS].data, (size_t)token);
}

size_t sample_cut(const struct sample_settings *settings, size_t n_vocab, float row_total,
                  const struct sample_tools *tools, size_t n_best) {
    size_t n = rank_best(tools, n_vocab, n_best, SAMPLE_FLOOR);
    if (settings->top_p >= 1.0f)
        return n;
    float *sums = tools->masses;
    for (size_t i = 0; i < n; i++)
        sums[i] = fmath_exp(sums[i]);
    tools->scan(sums, n, sums);
    float total = sample_has_top_k(settings, n_vocab) ? sums[n - 1] : row_total;
    return min_size(n, 1 + search_sorted(DTYPE_F32, sums, n, settings->top_p * total, false));
}

static size_t argmax(const float *x, size_t n) {
    size_t best = 0;
    for (size_t i = 1; i < n; i++)
        best = x[i] > x[best] ? i : best;
    return best;
}

static float sum_exp(const float *x, size_t n, float offset) {
    float sums[SUM_LANES] = {0};
    for (size_t i = 0; i < n; i++)
        sums[i % SUM_LANES] += fmath_exp(x[i] - offset);
    return fmath_fold(sums);
}

static int32_t pick(const struct op *op, const struct sample_settings *settings,
                    const float *logits, size_t n_vocab, const struct sample_tools *tools) {
    float *scores = memcpy(tools->scores, logits, n_vocab * sizeof *logits);
    sample_adjust(op, settings, scores);
    if (settings->has_mask)
        apply_mask(tensor_row(&op->in[SAMPLE_MASKS], settings->first_mask_word), n_vocab, scores);
    size_t best = argmax(scores, n_vocab);
    float highest = scores[best];
    if (!isfinite(highest))
        return SAMPLE_FAILED;
    if (settings->temperature == 0.0f)
        return (int32_t)best;

    for (size_t t = 0; t < n_vocab; t++)
        scores[t] = (scores[t] - highest) / settings->temperature + 0.0f;
    size_t n_kept = sample_cut(settings, n_vocab, sum_exp(scores, n_vocab, 0.0f), tools,
                               sample_has_top_k(settings, n_vocab) ? settings->top_k : n_vocab);

    struct sample_key key = sample_key(settings);
    float best_value = -INFINITY;
    for (size_t i = 0; i < n_kept; i++) {
        size_t t = (size_t)tools->ranked[i];
        if (fmath_exp(scores[t]) < settings->min_p)
            continue;
        float value =
            scores[t] + sample_noise(key, sample_token_id(op->in[SAMPLE_TOKEN_IDS].data, t));
        if (value > best_value || (value == best_value && t < best)) {
            best = t;
            best_value = value;
        }
    }
    return (int32_t)best;
}

void define_sample(const struct op *op, size_t first, size_t end, void *memory) {
    size_t n_vocab = op->in[SAMPLE_LOGITS].shape[1];
    struct sample_tools tools = sample_tools(order_row, scan_floats, memory, n_vocab);
    for (size_t row = first; row < end; row++) {
        const float *logits = tensor_floats(&op->in[SAMPLE_LOGITS], row);
        const struct sample_settings *settings = tensor_row(&op->in[SAMPLE_SETTINGS], row);
        float highest = logits[argmax(logits, n_vocab)], total = sum_exp(logits, n_vocab, highest);
        int32_t token = isnan(total) ? SAMPLE_FAILED : settings->forced_token;
        if (!isnan(total) && token < 0)
            token = pick(op, settings, logits, n_vocab, &tools);
        sample_report(op, row, token, highest, total, &tools);
    }
}
