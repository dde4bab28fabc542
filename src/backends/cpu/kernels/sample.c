/* The sampler. It gives the definition's token without sorting the vocabulary or taking a logarithm
 * for each token: for top-p it ranks only the tokens above a threshold that is known to lie past
 * the cut, and computes the noise only where a cheap bound says that the token could still win. */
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

/* The mass of the tokens that reach the threshold. Only an estimate. */
static float weigh_at_least(const float *scores, const float *masses, size_t n, float threshold) {
    vec_f32 total = vec_zero();
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vec_f32 weight = vec_load_up_to(masses + i, n - i);
        vec_mask is_below = vec_less(load_scores(scores + i, n - i), vec_splat(threshold));
        total = vec_add(total, vec_select(is_below, vec_zero(), weight));
    }
    return vec_fold(total);
}

/* A threshold, not much lower than it must be, that lets through a mass of `wanted`. */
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

static size_t count_at_least(const float *scores, size_t n, float threshold) {
    size_t count = 0;
    for (size_t i = 0; i < n; i += VEC_LANES)
        count +=
            (size_t)__builtin_popcount(lanes_at_least(load_scores(scores + i, n - i), threshold));
    return count;
}

/* The worst token that stays. Among those of its score, the lower ids stay too. */
struct last_kept {
    float score;
    size_t token;
};

static struct last_kept find_last_kept(const struct sample_settings *settings,
                                       const struct sample_tools *tools, size_t n) {
    size_t n_kept;
    if (sample_has_top_k(settings, n)) {
        n_kept = sample_cut(settings, n, 0.0f, tools, settings->top_k);
    } else if (settings->top_p >= 1.0f) {
        return (struct last_kept){SAMPLE_FLOOR, SIZE_MAX};
    } else {
        float total = sum_exp(tools->scores, n, 0.0f, tools->masses);
        float threshold = find_threshold(tools->scores, tools->masses, n, settings->top_p * total);
        /* The estimate's rounding is not the scan's, so only a cut before the end is sure. */
        for (;;) {
            size_t n_best = count_at_least(tools->scores, n, threshold);
            n_kept = sample_cut(settings, n, total, tools, n_best);
            if (n_kept < n_best || threshold == SAMPLE_FLOOR)
                break;
            threshold = 2 * threshold > SAMPLE_FLOOR ? 2 * threshold : SAMPLE_FLOOR;
        }
    }
    size_t token = (size_t)tools->ranked[n_kept - 1];
    return (struct last_kept){tools->scores[token], token};
}

ALWAYS_INLINE vec_i32 mix(vec_i32 x) {
    x = vec_i32_mul(vec_xor(x, vec_shift_right(x, 16)), vec_i32_splat((int32_t)SAMPLE_MIX_1));
    x = vec_i32_mul(vec_xor(x, vec_shift_right(x, 13)), vec_i32_splat((int32_t)SAMPLE_MIX_2));
    return vec_xor(x, vec_shift_right(x, 16));
}

/* More than the noise of 16 tokens. The noise is below -log(v), and the bits of a float, read as an
 * integer, never overstate its logarithm. */
ALWAYS_INLINE vec_f32 noise_bound(struct sample_key key, const int32_t *ids, size_t first) {
    vec_i32 tokens = ids ? vec_i32_load(ids + first)
                         : vec_i32_add(vec_lane_numbers(), vec_i32_splat((int32_t)first));
    vec_i32 hash = mix(vec_xor(tokens, vec_i32_splat((int32_t)key.words[0])));
    hash = mix(vec_i32_add(hash, vec_i32_splat((int32_t)key.words[1])));
    vec_f32 scaled_v = vec_add(vec_from_i32(vec_shift_right(hash, 1)), vec_splat(0.25f));
    const float ln2 = 0.693147181f, margin = 0.01f;
    return vec_fma(vec_from_i32(vec_bits(scaled_v)), vec_splat(-ln2 * 0x1p-23f),
                   vec_splat((127 + 31) * ln2 + margin));
}

static size_t draw(const struct sample_settings *settings, const float *scores, size_t n,
                   const int32_t *ids, struct last_kept last) {
    struct sample_key key = sample_key(settings);
    size_t best = first_at_least(scores, n, 0.0f); /* a strong start lets the bound skip more */
    float best_value = sample_noise(key, sample_token_id(ids, best));
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vec_f32 some = load_scores(scores + i, n - i);
        unsigned lanes = lanes_at_least(some, last.score);
        if (lanes)
            lanes &= lanes_at_least(vec_add(some, noise_bound(key, ids, i)), best_value);
        for (; lanes; lanes &= lanes - 1) {
            size_t t = i + (size_t)__builtin_ctz(lanes);
            if ((scores[t] == last.score && t > last.token) ||
                fmath_exp(scores[t]) < settings->min_p)
                continue;
            float value = scores[t] + sample_noise(key, sample_token_id(ids, t));
            if (value > best_value || (value == best_value && t < best)) {
                best = t;
                best_value = value;
            }
        }
    }
    return best;
}

/* Writes minus infinity for the tokens that the mask bars, and returns the highest score. `logits`
 * may be `scores`. */
static float apply_mask(const uint32_t *mask, const float *logits, size_t n, float *scores) {
    static const int32_t lane_bits[VEC_LANES] = {
        1 << 0, 1 << 1, 1 << 2,  1 << 3,  1 << 4,  1 << 5,  1 << 6,  1 << 7,
        1 << 8, 1 << 9, 1 << 10, 1 << 11, 1 << 12, 1 << 13, 1 << 14, 1 << 15};
    vec_f32 highest = vec_splat(-INFINITY);
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vec_i32 bits =
            vec_and(vec_i32_splat((int32_t)(mask[i / 32] >> i % 32)), vec_i32_load(lane_bits));
        vec_f32 some = vec_select(vec_i32_less(vec_i32_splat(0), bits),
                                  load_scores(logits + i, n - i), vec_splat(-INFINITY));
        vec_store_up_to(scores + i, some, n - i);
        highest = vec_max(some, highest);
    }
    return vec_fold_max(highest);
}

static int32_t pick(const struct op *op, const struct sample_settings *settings,
                    const float *logits, size_t n, float highest,
                    const struct sample_tools *tools) {
    if (settings->n_adjustments) {
        logits = memcpy(tools->scores, logits, n * sizeof *logits);
        sample_adjust(op, settings, tools->scores);
    }
    if (settings->has_mask) {
        highest = apply_mask(tensor_row(&op->in[SAMPLE_MASKS], settings->first_mask_word), logits,
                             n, tools->scores);
        logits = tools->scores;
    } else if (settings->n_adjustments) {
        highest = highest_of(logits, n);
    }
    if (!isfinite(highest))
        return SAMPLE_FAILED;
    if (settings->temperature == 0.0f)
        return (int32_t)first_at_least(logits, n, highest);
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vec_f32 below = vec_sub(vec_load_up_to(logits + i, n - i), vec_splat(highest));
        vec_store_up_to(tools->scores + i,
                        vec_add(vec_div(below, vec_splat(settings->temperature)), vec_zero()),
                        n - i);
    }
    return (int32_t)draw(settings, tools->scores, n, op->in[SAMPLE_TOKEN_IDS].data,
                         find_last_kept(settings, tools, n));
}

void kernel_sample(const struct op *op, size_t first, size_t end, void *memory) {
    size_t n = op->in[SAMPLE_LOGITS].shape[1];
    struct sample_tools tools = sample_tools(kernel_order_row, kernel_scan_floats, memory, n);
    for (size_t row = first; row < end; row++) {
        const float *logits = tensor_floats(&op->in[SAMPLE_LOGITS], row);
        const struct sample_settings *settings = tensor_row(&op->in[SAMPLE_SETTINGS], row);
        float highest = highest_of(logits, n), total = sum_exp(logits, n, highest, NULL);
        int32_t token = isnan(total) ? SAMPLE_FAILED : settings->forced_token;
        if (!isnan(total) && token < 0)
            token = pick(op, settings, logits, n, highest, &tools);
        sample_report(op, row, token, highest, total, &tools);
    }
}
