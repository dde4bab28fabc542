/* rope: the rotation frequencies, fixed at load, as transformers computes them. */
#pragma once

#include "base/error.h"

enum rope_scaling {
    ROPE_PLAIN,
    ROPE_LINEAR,
    ROPE_LLAMA3,
    ROPE_YARN,
    ROPE_LONG /* a listed factor for each frequency */
};

struct rope_config {
    enum rope_scaling scaling;
    double theta, factor;
    size_t original_context;
    double low_frequency_factor, high_frequency_factor; /* llama3 */
    double beta_fast, beta_slow;                        /* YaRN */
    bool truncates;                                     /* YaRN: the ramp ends on whole indices */
    double attention_factor;                            /* scales the sines and cosines */
    double all_dim_strength;                            /* YaRN's, for DeepSeek's scores */
    size_t n_rotated;                                   /* elements of a head; 0: the model's */
    size_t n_still;                                     /* the last so many frequencies are zero */
};

/* No scaling, and the usual values of every scaling's parameters. */
struct rope_config rope_defaults(double theta);

isotile_status rope_parse_scaling(const char *name, const char *where, enum rope_scaling *scaling,
                                  isotile_error *err);

/* YaRN's correction of the attention's temperature. */
double rope_yarn_gain(double factor, double strength);

/* `factors` is read only for ROPE_LONG. */
void rope_frequencies(const struct rope_config *rope, const float *factors, size_t n_frequencies,
                      float *frequencies);
