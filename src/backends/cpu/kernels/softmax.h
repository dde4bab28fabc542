/* softmax: the step that the attention kernels share. */
#pragma once

#include "backends/cpu/kernels/vec.h"
#include "ops/attention.h"

/* The twin of softmax_add_segment. It does not read `y` for the first segment, and normalises it
 * after the last. `weighted` is padded to whole vectors. */
static inline void merge_segment(struct softmax_state *state, struct softmax_state next,
                                 const float *weighted, bool is_first, bool is_last, size_t n,
                                 float *y) {
    bool is_alone = state->total == 0;
    float state_factor = 0.0f, next_factor = 1.0f;
    if (is_alone)
        *state = next;
    else
        softmax_merge(state, next, &state_factor, &next_factor);
    vec_f32 inverse = vec_splat(is_last ? 1.0f / state->total : 1.0f);
    for (size_t d = 0; d < n; d += VEC_LANES) {
        vec_f32 sum = vec_load(weighted + d);
        if (!is_alone)
            sum = vec_fma(is_first ? vec_zero() : vec_load_up_to(y + d, n - d),
                          vec_splat(state_factor), vec_mul(sum, vec_splat(next_factor)));
        vec_store_up_to(y + d, vec_mul(sum, inverse), n - d);
    }
}
