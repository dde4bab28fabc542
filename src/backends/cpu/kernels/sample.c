/* The sampler. It gives the definition's token without sorting the vocabulary or taking a logarithm
 * for each token: it sorts only the tokens above a threshold that is known to lie past the cut, and
 * computes the noise only where a cheap bound says that the token could still win. */
#include "ops/sample.h"

#include "backends/cpu/kernels/names.h"
#include "backends/cpu/kernels/vec_math.h"

/* Lanes past the end are minus infinity. */
ALWAYS_INLINE vec_f32 load_scores(const float *x, size_t n) {
    if (n >= VEC_LANES)
        return vec_load(x);
    return vec_select(vec_lanes_below(n), vec_load_first(x, n), vec_splat(-INFINITY));
}

ALWAYS_INLINE unsigned lanes_at_least(vec_f32 x, float threshold) {
    return ~vec_mask_bits(vec_less(x, vec_splat(threshold))) & 0xffff;
}

static float highest_of(const float *x, size_t n) {
    vec_f32 highest = vec_splat(-INFINITY);
    for (size_t i = 0; i < n; i += VEC_LANES)
        highest = vec_max(load_scores(x + i, n - i), highest);
    return vec_fold_max(highest);
}

/* The row sum of exp(x - offset). `masses` may be NULL. */
static float sum_exp(const float *x, size_t n, float offset, float *masses) {
    vec_f32 total = vec_zero();
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vec_f32 mass = vec_exp(vec_sub(load_scores(x + i, n - i), vec_splat(offset)));
        total = vec_add(total, mass);
        if (masses)
            vec_store_up_to(masses + i, mass, n - i);
    }
    return vec_fold(total);
}

static size_t first_at_least(const float *x, size_t n, float threshold) {
    for (size_t i = 0;; i += VEC_LANES) {
        unsigned lanes = lanes_at_least(load_scores(x + i, n - i), threshold);
        if (lanes)
            return i + (size_t)__builtin_ctz(lanes);
    }
}

/* How many tokens reach the threshold, or their mass if `masses` is given. Only an estimate. */
static float weigh_at_least(const float *scores, const float *masses, size_t n, float threshold) {
    vec_f32 total = vec_zero();
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vec_f32 weight = masses ? vec_load_up_to(masses + i, n - i) : vec_splat(1.0f);
        vec_mask is_below = vec_less(load_scores(scores + i, n - i), vec_splat(threshold));
        total = vec_add(total, vec_select(is_below, vec_zero(), weight));
    }
    return vec_fold(total);
}

/* A threshold, not much lower than it must be, that lets through a weight of `wanted`. */
static float find_threshold(const float *scores, const float *masses, size_t n, float wanted) {
    enum {
        N_BISECTIONS = 5
    };
    float enough = SAMPLE_FLOOR, too_few = 0.0f;
    for (int i = 0; i < N_BISECTIONS; i++) {
        float middle = (enough + too_few) / 2;
        *(weigh_at_least(scores, masses, n, middle) >= wanted ? &enough : &too_few) = middle;
    }
    return enough;
}

/* A stable radix sort on the scores. The ranks come in order of id, which settles the ties. */
static void sort_ranks(uint64_t *ranks, uint64_t *spare, size_t n) {
    for (unsigned shift = 32; shift < 64; shift += 8) {
        uint32_t starts[257] = {0};
        for (size_t i = 0; i < n; i++)
            starts[(ranks[i] >> shift & 255) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < n; i++)
            spare[starts[ranks[i] >> shift & 255]++] = ranks[i];
        uint64_t *sorted = spare;
        spare = ranks;
        ranks = sorted;
    }
}

static size_t rank_at_least(const struct sample_scratch *scratch, size_t n, float threshold) {
    size_t n_ranks = 0;
    for (size_t i = 0; i < n; i += VEC_LANES) {
        unsigned lanes = lanes_at_least(load_scores(scratch->scores + i, n - i), threshold);
        for (; lanes; lanes &= lanes - 1) {
            size_t token = i + (size_t)__builtin_ctz(lanes);
            scratch->ranks[n_ranks++] = sample_rank(scratch->scores[token], token);
        }
    }
    sort_ranks(scratch->ranks, scratch->spare_ranks, n_ranks);
    return n_ranks;
}

/* The rank of the last token that top-k and top-p keep. */
static uint64_t find_last_rank(const struct sample_settings *settings,
                               const struct sample_scratch *scratch, size_t n) {
    if (sample_has_top_k(settings, n)) {
        float threshold = find_threshold(scratch->scores, NULL, n, (float)settings->top_k);
        size_t n_ranks = rank_at_least(scratch, n, threshold);
        return scratch->ranks[sample_cut(settings, n, 0.0f, scratch, n_ranks) - 1];
    }
    if (settings->top_p >= 1.0f)
        return sample_rank(SAMPLE_FLOOR, UINT32_MAX);

    float total = sum_exp(scratch->scores, n, 0.0f, scratch->masses);
    float threshold = find_threshold(scratch->scores, scratch->masses, n, settings->top_p * total);
    /* The estimate's rounding is not the scan's, so only a cut before the end is sure. */
    for (;;) {
        size_t n_ranks = rank_at_least(scratch, n, threshold);
        size_t n_kept = sample_cut(settings, n, total, scratch, n_ranks);
        if (n_kept < n_ranks || threshold == SAMPLE_FLOOR)
            return scratch->ranks[n_kept - 1];
        threshold = 2 * threshold > SAMPLE_FLOOR ? 2 * threshold : SAMPLE_FLOOR;
    }
}

ALWAYS_INLINE vec_i32 mix(vec_i32 x) {
    x = vec_i32_mul(vec_xor(x, vec_shift_right(x, 16)), vec_i32_splat((int32_t)SAMPLE_MIX_1));
    x = vec_i32_mul(vec_xor(x, vec_shift_right(x, 13)), vec_i32_splat((int32_t)SAMPLE_MIX_2));
    return vec_xor(x, vec_shift_right(x, 16));
}

/* More than the noise of 16 tokens. The noise is below -log(v), and the bits of a float, read as an
 * integer, never overstate its logarithm. */
ALWAYS_INLINE vec_f32 noise_bound(struct sample_key key, size_t first_token) {
    vec_i32 tokens = vec_i32_add(vec_lane_numbers(), vec_i32_splat((int32_t)first_token));
    vec_i32 hash = mix(vec_xor(tokens, vec_i32_splat((int32_t)key.words[0])));
    hash = mix(vec_i32_add(hash, vec_i32_splat((int32_t)key.words[1])));
    vec_f32 scaled_v = vec_add(vec_from_i32(vec_shift_right(hash, 1)), vec_splat(0.25f));
    const float ln2 = 0.693147181f, margin = 0.01f;
    return vec_fma(vec_from_i32(vec_bits(scaled_v)), vec_splat(-ln2 * 0x1p-23f),
                   vec_splat((127 + 31) * ln2 + margin));
}

static size_t draw(const struct sample_settings *settings, const float *scores, size_t n,
                   uint64_t last_rank) {
    struct sample_key key = sample_key(settings);
    size_t best = first_at_least(scores, n, 0.0f); /* a strong start lets the bound skip more */
    float best_value = sample_noise(key, best), lowest = sample_rank_score(last_rank);
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vec_f32 some = load_scores(scores + i, n - i);
        unsigned lanes = lanes_at_least(some, lowest);
        if (lanes)
            lanes &= lanes_at_least(vec_add(some, noise_bound(key, i)), best_value);
        for (; lanes; lanes &= lanes - 1) {
            size_t t = i + (size_t)__builtin_ctz(lanes);
            if (sample_rank(scores[t], t) > last_rank || fmath_exp(scores[t]) < settings->min_p)
                continue;
            float value = scores[t] + sample_noise(key, t);
            if (value > best_value || (value == best_value && t < best)) {
                best = t;
                best_value = value;
            }
        }
    }
    return best;
}

static int32_t pick(const struct op *op, const struct sample_settings *settings,
                    const float *logits, size_t n, float highest,
                    const struct sample_scratch *scratch) {
    if (settings->n_adjustments || settings->has_mask) {
        logits = memcpy(scratch->scores, logits, n * sizeof *logits);
        sample_adjust(op, settings, scratch->scores);
        highest = highest_of(logits, n);
    }
    if (!isfinite(highest))
        return SAMPLE_FAILED;
    if (settings->temperature == 0.0f)
        return (int32_t)first_at_least(logits, n, highest);
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vec_f32 below = vec_sub(vec_load_up_to(logits + i, n - i), vec_splat(highest));
        vec_store_up_to(scratch->scores + i, vec_div(below, vec_splat(settings->temperature)),
                        n - i);
    }
    return (int32_t)draw(settings, scratch->scores, n, find_last_rank(settings, scratch, n));
}

void kernel_sample(const struct op *op, size_t first, size_t end, void *memory) {
    size_t n = op->in[SAMPLE_LOGITS].shape[1];
    struct sample_scratch scratch = sample_split_scratch(memory, n);
    for (size_t row = first; row < end; row++) {
        const float *logits = tensor_floats(&op->in[SAMPLE_LOGITS], row);
        const struct sample_settings *settings = tensor_row(&op->in[SAMPLE_SETTINGS], row);
        float highest = highest_of(logits, n), total = sum_exp(logits, n, highest, NULL);
        int32_t token = isnan(total) ? SAMPLE_FAILED : settings->forced_token;
        if (!isnan(total) && token < 0)
            token = pick(op, settings, logits, n, highest, &scratch);
        sample_report(op, row, token, highest, total);
    }
}
