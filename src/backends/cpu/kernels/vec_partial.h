/* Partial vectors through a copy, for sets without masked moves or with slow ones. They are rare.
 */
#pragma once

ALWAYS_INLINE vec_f32 vec_load_first(const float *from, size_t n) {
    float lanes[VEC_LANES] = {0};
    memcpy(lanes, from, n * sizeof *from);
    return vec_load(lanes);
}

ALWAYS_INLINE void vec_store_first(float *to, vec_f32 v, size_t n) {
    float lanes[VEC_LANES];
    vec_store(lanes, v);
    memcpy(to, lanes, n * sizeof *to);
}
