/* Sixteen bisections at a time, so that their cache misses overlap. */
#include "backends/cpu/kernels/arrays/parts.h"

/* Keys under which the zeros are equal, and all NaNs are equal and greatest. */
ALWAYS_INLINE vec_i32 search_keys(enum dtype type, vec_i32 bits) {
    if (!element_is_float(type))
        return bits;
    vec_i32 size = vec_and(bits, vec_i32_splat(element_key_flip(type))), signs = vec_signs(bits);
    vec_i32 infinity = vec_i32_splat(type == DTYPE_F16 ? 0x7c00 : F32_INFINITY_BITS);
    vec_f32 keys = vec_from_bits(vec_i32_sub(vec_xor(size, signs), signs));
    return vec_bits(
        vec_select(vec_i32_less(infinity, size), vec_from_bits(vec_i32_splat(INT32_MAX)), keys));
}

ALWAYS_INLINE void search(enum dtype type, const struct op *op, size_t first, size_t end) {
    bool is_after_equals = array_has(op, ARRAY_AFTER_EQUALS);
    for (size_t j = first; j < end; j += VEC_LANES) {
        vec_i32 wanted =
            search_keys(type, lanes_load_bits(type, op->in[SEARCH_VALUES].data, j, end - j));
        union lanes_array found = {vec_i32_splat(0)}, probes;
        for (size_t n = array_length(&op->in[ARRAY_X]); n > 0; n /= 2) {
            const void *middle = element_at(type, op->in[ARRAY_X].data, (n - 1) / 2);
            UNROLL
            for (size_t lane = 0; lane < VEC_LANES; lane++) {
                probes.i32[lane] = element_bits(type, middle, found.u32[lane]);
            }
            vec_i32 keys = search_keys(type, probes.vector);
            vec_f32 stay = vec_from_bits(found.vector);
            vec_f32 go =
                vec_from_bits(vec_i32_add(found.vector, vec_i32_splat((int32_t)(n - n / 2))));
            found.vector =
                vec_bits(is_after_equals ? vec_select(vec_i32_less(wanted, keys), stay, go)
                                         : vec_select(vec_i32_less(keys, wanted), go, stay));
        }
        lanes_store_wide(DTYPE_I32, op->out[ARRAY_OUT].data, j, end - j, found.vector);
    }
}

static void run_part(void *context, size_t part, size_t thread UNUSED) {
    const struct parts_job *job = context;
    FOR_KEY_TYPE(job->op->in[ARRAY_X].type, search, job->op, part_first(&job->parts, part),
                 part_end(&job->parts, part))
}

void kernel_search(const struct op *op, struct pool *pool, void *workspace UNUSED) {
    struct parts_job job = {op, parts_of(pool, array_length(&op->in[SEARCH_VALUES]), 4 << 10, 8)};
    pool_run(pool, job.parts.count, run_part, &job);
}
