#include "ops/sample.h"

#include "ops/definitions.h"
#include "ops/scan.h"

#include <stdlib.h>

size_t sample_scratch_bytes(const struct op *op) {
    return op->in[SAMPLE_LOGITS].shape[1] * 2 * (sizeof(uint64_t) + sizeof(float));
}

struct sample_scratch sample_split_scratch(void *scratch, size_t n_vocab) {
    float *floats = scratch;
    uint64_t *ranks = (uint64_t *)(floats + 2 * n_vocab);
    return (struct sample_scratch){ranks, ranks + n_vocab, floats, floats + n_vocab};
}

static void apply_mask(const uint32_t *mask, size_t n_vocab, float *logits) {
    for (size_t first = 0; first < n_vocab; first += 32) {
        uint32_t barred = ~mask[first / 32];
        if (barred == UINT32_MAX && n_vocab - first >= 32) {
            for (size_t i = 0; i < 32; i++)
                logits[first + i] = -INFINITY;
            continue;
        }
        for (; barred && first + (size_t)__builtin_ctz(barred) < n_vocab; barred &= barred - 1)
            logits[first + (size_t)__builtin_ctz(barred)] = -INFINITY;
    }
}

void sample_adjust(const struct op *op, const struct sample_settings *settings, float *logits) {
    for (size_t i = 0; i < settings->n_adjustments; i++) {
        const struct sample_adjustment *entry =
            tensor_row(&op->in[SAMPLE_ADJUSTMENTS], settings->first_adjustment + i);
        float logit = logits[entry->token] + entry->bias;
        if (entry->n_in_prompt || entry->n_in_reply)
            logit = logit > 0.0f ? logit / settings->repetition_penalty
                                 : logit * settings->repetition_penalty;
        if (entry->n_in_reply)
            logit -=
                (float)entry->n_in_reply * settings->frequency_penalty + settings->presence_penalty;
        logits[entry->token] = logit;
    }
    if (settings->has_mask)
        apply_mask(tensor_row(&op->in[SAMPLE_MASKS], settings->first_mask_word),
                   op->in[SAMPLE_LOGITS].shape[1], logits);
}

/* Ranks the result's token, and lists the best `n_wanted` with their logits. */
static void find_top(const float *logits, size_t n_vocab, size_t n_wanted,
                     struct sample_result *result) {
    isotile_logprob *top = result->top;
    size_t n = 0, own = (size_t)result->token;
    float bar = -INFINITY;
    result->rank = 1;
    for (size_t t = 0; t < n_vocab; t++) {
        result->rank += t < own ? logits[t] >= logits[own] : logits[t] > logits[own];
        if (logits[t] <= bar)
            continue;
        size_t at = n < n_wanted ? n++ : n - 1;
        for (; at > 0 && top[at - 1].logprob < logits[t]; at--)
            top[at] = top[at - 1];
        top[at] = (isotile_logprob){(int32_t)t, logits[t]};
        bar = n == n_wanted ? top[n - 1].logprob : bar;
    }
    result->n_top = (uint32_t)n;
}

/* Adding zero makes the result independent of the sign of a zero maximum. */
static float to_logprob(double logit, float highest, double log_total) {
    return (float)(logit - highest - log_total) + 0.0f;
}

void sample_report(const struct op *op, size_t row, int32_t token, float highest, float total) {
    struct sample_result *result = tensor_row(&op->out[0], row);
    *result = (struct sample_result){token};
    if (token == SAMPLE_FAILED)
        return;
    const struct sample_settings *settings = tensor_row(&op->in[SAMPLE_SETTINGS], row);
    const float *logits = tensor_floats(&op->in[SAMPLE_LOGITS], row);
    double log_total = fmath_log(total);
    result->logprob = to_logprob(logits[token], highest, log_total);
    if (settings->n_top > 0)
        find_top(logits, op->in[SAMPLE_LOGITS].shape[1], settings->n_top, result);
    for (size_t i = 0; i < result->n_top; i++)
        result->top[i].logprob = to_logprob(result->top[i].logprob, highest, log_total);
}

size_t sample_cut(const struct sample_settings *settings, size_t n_vocab, float row_total,
                  const struct sample_scratch *scratch, size_t n_ranks) {
    bool has_top_k = sample_has_top_k(settings, n_vocab);
    if (has_top_k)
        n_ranks = min_size(n_ranks, settings->top_k);
    if (settings->top_p >= 1.0f)
        return n_ranks;
    float *sums = scratch->masses;
    for (size_t i = 0; i < n_ranks; i++)
        sums[i] = fmath_exp(sample_rank_score(scratch->ranks[i]));
    scan_f32(sums, n_ranks, sums);
    float wanted = settings->top_p * (has_top_k ? sums[n_ranks - 1] : row_total);
    size_t n_kept = 1;
    while (n_kept < n_ranks && sums[n_kept - 1] < wanted)
        n_kept++;
    return n_kept;
}

/* The finalisers of SplitMix64 and MurmurHash3. */
static uint64_t mix64(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

static uint32_t mix32(uint32_t x) {
    x = (x ^ x >> 16) * SAMPLE_MIX_1;
    x = (x ^ x >> 13) * SAMPLE_MIX_2;
    return x ^ x >> 16;
}

struct sample_key sample_key(const struct sample_settings *settings) {
    uint64_t step = 0x9e3779b97f4a7c15u;
    uint64_t key = mix64(mix64(settings->seed + step) + step * (settings->position + (uint64_t)1));
    return (struct sample_key){{(uint32_t)key, (uint32_t)(key >> 32)}};
}

uint64_t sample_choice_seed(uint64_t seed, size_t choice) {
    return choice == 0 ? seed : mix64(mix64(seed) ^ mix64(choice));
}

/* -log(-log(1 - v)). Small hashes give the large noise that rare tokens need, at full resolution.
 */
float sample_noise(struct sample_key key, size_t token) {
    uint32_t hash = mix32(mix32((uint32_t)token ^ key.words[0]) + key.words[1]);
    double v = (hash + 0.5) * 0x1p-32, limit = 1 - 0x1p-24;
    return (float)-fmath_log(-fmath_log(1 - (v < limit ? v : limit)));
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

static int compare_ranks(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static int32_t pick(const struct op *op, const struct sample_settings *settings,
                    const float *logits, size_t n_vocab, const struct sample_scratch *scratch) {
    float *scores = memcpy(scratch->scores, logits, n_vocab * sizeof *logits);
    sample_adjust(op, settings, scores);
    size_t best = argmax(scores, n_vocab);
    float highest = scores[best];
    if (!isfinite(highest))
        return SAMPLE_FAILED;
    if (settings->temperature == 0.0f)
        return (int32_t)best;

    size_t n_ranks = 0;
    for (size_t t = 0; t < n_vocab; t++) {
        scores[t] = (scores[t] - highest) / settings->temperature;
        if (scores[t] >= SAMPLE_FLOOR)
            scratch->ranks[n_ranks++] = sample_rank(scores[t], t);
    }
    qsort(scratch->ranks, n_ranks, sizeof *scratch->ranks, compare_ranks);
    n_ranks = sample_cut(settings, n_vocab, sum_exp(scores, n_vocab, 0.0f), scratch, n_ranks);

    struct sample_key key = sample_key(settings);
    float best_value = -INFINITY;
    for (size_t i = 0; i < n_ranks; i++) {
        size_t t = scratch->ranks[i] & UINT32_MAX;
        if (fmath_exp(scores[t]) < settings->min_p)
            continue;
        float value = scores[t] + sample_noise(key, t);
        if (value > best_value || (value == best_value && t < best)) {
            best = t;
            best_value = value;
        }
    }
    return (int32_t)best;
}

void define_sample(const struct op *op, size_t first, size_t end, void *memory) {
    size_t n_vocab = op->in[SAMPLE_LOGITS].shape[1];
    struct sample_scratch scratch = sample_split_scratch(memory, n_vocab);
    for (size_t row = first; row < end; row++) {
        const float *logits = tensor_floats(&op->in[SAMPLE_LOGITS], row);
        const struct sample_settings *settings = tensor_row(&op->in[SAMPLE_SETTINGS], row);
        float highest = logits[argmax(logits, n_vocab)], total = sum_exp(logits, n_vocab, highest);
        int32_t token = isnan(total) ? SAMPLE_FAILED : settings->forced_token;
        if (!isnan(total) && token < 0)
            token = pick(op, settings, logits, n_vocab, &scratch);
        sample_report(op, row, token, highest, total);
    }
}
