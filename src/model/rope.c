#include "model/rope.h"

#include "ops/fmath.h"

struct rope_config rope_defaults(double theta) {
    return (struct rope_config){.theta = theta,
                                .factor = 1,
                                .low_frequency_factor = 1,
                                .high_frequency_factor = 4,
                                .beta_fast = 32,
                                .beta_slow = 1,
                                .truncates = true,
                                .attention_factor = 1};
}

isotile_status rope_parse_scaling(const char *name, const char *where, enum rope_scaling *scaling,
                                  isotile_error *err) {
    static const struct {
        const char *name;
        enum rope_scaling scaling;
    } names[] = {{"default", ROPE_PLAIN},
                 {"none", ROPE_PLAIN},
                 {"linear", ROPE_LINEAR},
                 {"llama3", ROPE_LLAMA3},
                 {"yarn", ROPE_YARN}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i].name) == 0) {
            *scaling = names[i].scaling;
            return ISOTILE_OK;
        }
    }
    return error_set(
        err, ISOTILE_ERR_UNSUPPORTED,
        "%s: the RoPE scaling type \"%.100s\" is not supported%s; use default, linear, "
        "llama3 or yarn",
        where, name,
        strcmp(name, "dynamic") == 0
            ? ", because it makes a token's result depend on the sequence's length"
            : "");
}

double rope_yarn_gain(double factor, double strength) {
    return factor <= 1 ? 1 : 0.1 * strength * fmath_log(factor) + 1;
}

/* Long waves are slowed by the factor, short ones stay, and those between are blended. */
static float scale_llama3(const struct rope_config *rope, float frequency) {
    float wavelength = (float)(2 * FMATH_PI) / frequency, factor = (float)rope->factor;
    double context = (double)rope->original_context;
    if (wavelength > (float)(context / rope->low_frequency_factor))
        return frequency / factor;
    if (wavelength <= (float)(context / rope->high_frequency_factor))
        return frequency;
    float blend = ((float)context / wavelength - (float)rope->low_frequency_factor) /
                  (float)(rope->high_frequency_factor - rope->low_frequency_factor);
    return (1 - blend) * frequency / factor + blend * frequency;
}

/* The index of the frequency that makes this many turns over the original context. */
static double index_with_turns(const struct rope_config *rope, size_t n, double n_turns) {
    return (double)n * fmath_log((double)rope->original_context / (n_turns * 2 * FMATH_PI)) /
           fmath_log(rope->theta);
}

static float scale_yarn(const struct rope_config *rope, size_t index, size_t n, float period) {
    double low = index_with_turns(rope, n, rope->beta_fast);
    double high = index_with_turns(rope, n, rope->beta_slow);
    low = fmax(rope->truncates ? floor(low) : low, 0);
    high = fmin(rope->truncates ? ceil(high) : high, (double)(2 * n - 1));
    if (low == high)
        high += 0.001;
    float kept = 1 - fminf(fmaxf(((float)index - (float)low) / (float)(high - low), 0), 1);
    return 1 / ((float)rope->factor * period) * (1 - kept) + 1 / period * kept;
}

void rope_frequencies(const struct rope_config *rope, const float *factors, size_t n,
                      float *frequencies) {
    for (size_t i = 0; i < n; i++) {
        float exponent = (float)i / (float)n;
        float period = (float)fmath_pow((float)rope->theta, exponent), frequency = 1 / period;
        frequencies[i] = rope->scaling == ROPE_LINEAR   ? frequency / (float)rope->factor
                         : rope->scaling == ROPE_LLAMA3 ? scale_llama3(rope, frequency)
                         : rope->scaling == ROPE_YARN   ? scale_yarn(rope, i, n, period)
                         : rope->scaling == ROPE_LONG   ? 1 / (factors[i] * period)
                                                        : frequency;
        if (i + rope->n_still >= n)
            frequencies[i] = 0;
    }
}
