/* The triangular inverse. The lanes are 16 rows of the inverse, which share the
 * matrix's entries. */
#include "backends/cpu/kernels/arrays/parts.h"

struct inverse_job {
    const struct op *op;
    struct parts parts; /* of the bands of 16 rows of all matrices */
    size_t order, n_bands;
    vec_f32 *workspace; /* `order` vectors for each thread */
};

ALWAYS_INLINE vec_f32 rounded(enum dtype type, vec_f32 v) {
    uint16_t halves[VEC_LANES];
    if (type != DTYPE_F16)
        return v;
    vec_store_f16(halves, v);
    return vec_load_f16(halves);
}

ALWAYS_INLINE bool is_finite(enum dtype type, const void *x, size_t n) {
    vec_i32 largest = vec_i32_splat(0);
    for (size_t i = 0; i < n; i += VEC_LANES)
        largest = vec_i32_max(
            largest, vec_and(lanes_load_wide(type, x, i, n - i), vec_i32_splat(F32_ABS_MASK)));
    return lanes_less(largest, vec_i32_splat(F32_INFINITY_BITS)) == 0xffff;
}

/* Sweeps the matrix's rows below `top` through the band. */
ALWAYS_INLINE void invert_band(enum dtype type, enum dtype out_type, const struct inverse_job *job,
                               size_t matrix, size_t first_row, size_t top, vec_f32 *b) {
    const struct op *op = job->op;
    const void *x = tensor_row(&op->in[ARRAY_X], matrix);
    bool is_upper = array_has(op, ARRAY_UPPER);
    struct tri_layout from = tri_layout(job->order, is_upper, array_has(op, ARRAY_COLUMN_MAJOR));
    size_t n_rows = min_size(VEC_LANES, job->order - first_row);
    float(*entries)[VEC_LANES] = memset(b, 0, job->order * sizeof *b);
    for (size_t lane = 0; lane < n_rows; lane++)
        entries[first_row + lane][lane] = 1.0f;
    for (size_t k = top; k-- > 1;) {
        vec_f32 pivot = b[k];
        for (size_t i = 0; i < k; i++) {
            vec_f32 entry = vec_splat(lane_load(type, x, tri_index(from, k, i)).real);
            b[i] = rounded(out_type, vec_sub(b[i], rounded(out_type, vec_mul(entry, pivot))));
        }
    }
    for (size_t i = 0; out_type == DTYPE_F16 && i < job->order; i++)
        vec_store_f16(&b[i], b[i]);
    struct tri_layout to = tri_layout(job->order, is_upper, false);
    void *out = tensor_row(&op->out[ARRAY_OUT], matrix);
    for (size_t lane = 0; lane < n_rows; lane++)
        for (size_t i = 0; i < job->order; i++)
            element_set_bits(out_type, out, tri_index(to, first_row + lane, i),
                             element_bits(out_type, &b[i], lane));
}

ALWAYS_INLINE void invert_bands(enum dtype type, enum dtype out_type, const struct inverse_job *job,
                                size_t part, vec_f32 *b) {
    size_t first = part_first(&job->parts, part);
    bool can_skip = false;
    for (size_t item = first; item < part_end(&job->parts, part); item++) {
        size_t matrix = item / job->n_bands, first_row = item % job->n_bands * VEC_LANES;
        /* Rows of the matrix past the band are multiplied by zero, which only a NaN or an infinity
         * would notice. */
        if (item == first || first_row == 0)
            can_skip =
                is_finite(type, tensor_row(&job->op->in[ARRAY_X], matrix), job->order * job->order);
        invert_band(type, out_type, job, matrix, first_row,
                    can_skip ? min_size(job->order, first_row + VEC_LANES) : job->order, b);
    }
}

static void run_part(void *context, size_t part, size_t thread) {
    const struct inverse_job *job = context;
    vec_f32 *b = job->workspace + thread * job->order;
    if (job->op->in[ARRAY_X].type == DTYPE_F32)
        invert_bands(DTYPE_F32, DTYPE_F32, job, part, b);
    else if (job->op->out[ARRAY_OUT].type == DTYPE_F32)
        invert_bands(DTYPE_F16, DTYPE_F32, job, part, b);
    else
        invert_bands(DTYPE_F16, DTYPE_F16, job, part, b);
}

size_t kernel_tri_inverse_workspace(const struct op *op, size_t n_threads) {
    return n_threads * op->params.array.row_length * sizeof(vec_f32);
}

void kernel_tri_inverse(const struct op *op, struct pool *pool, void *workspace) {
    size_t order = op->params.array.row_length, n_bands = div_up(order, VEC_LANES);
    struct parts parts =
        parts_of(pool, op->in[ARRAY_X].shape[0] * n_bands, div_up(32 << 10, order * order), 8);
    pool_run(pool, parts.count, run_part,
             &(struct inverse_job){op, parts, order, n_bands, workspace});
}
