/* The kernels that make one pass over each row. */
#include "backends/cpu/kernels/names.h"
#include "backends/cpu/kernels/vec_math.h"
#include "ops/attention.h"
#include "ops/experts.h"

ALWAYS_INLINE void map_rows(const struct op *op, size_t first, size_t end, enum op_kind kind) {
    size_t n = op->in[0].shape[1];
    for (size_t row = first; row < end; row++) {
        const float *x = tensor_floats(&op->in[0], row);
        const float *other = kind == OP_ACTIVATE ? x : op_broadcast_row(&op->in[1], row);
        float *y = tensor_floats(&op->out[0], row);
        for (size_t i = 0; i < n; i += VEC_LANES) {
            vec_f32 a = vec_load_up_to(x + i, n - i), b = vec_load_up_to(other + i, n - i);
            vec_f32 result = kind == OP_ADD        ? vec_add(a, b)
                             : kind == OP_MULTIPLY ? vec_mul(a, vec_op_gate(&op->params, b))
                                                   : vec_op_activate(&op->params, a);
            vec_store_up_to(y + i, result, n - i);
        }
    }
}

void kernel_add(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    map_rows(op, first, end, OP_ADD);
}

void kernel_multiply(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    map_rows(op, first, end, OP_MULTIPLY);
}

void kernel_activate(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    map_rows(op, first, end, OP_ACTIVATE);
}

void kernel_scale(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t n = op->in[0].shape[1];
    vec_f32 scale = vec_splat(op->params.scale), limit = vec_splat(op->params.gate.limit);
    for (size_t row = first; row < end; row++) {
        const float *x = tensor_floats(&op->in[0], row);
        float *y = tensor_floats(&op->out[0], row);
        for (size_t i = 0; i < n; i += VEC_LANES) {
            vec_f32 result = vec_mul(vec_load_up_to(x + i, n - i), scale);
            if (op->params.gate.limit > 0)
                result = vec_mul(limit, vec_tanh(vec_div(result, limit)));
            vec_store_up_to(y + i, result, n - i);
        }
    }
}

static void normalise(const float *x, size_t n, const float *weight, const float *bias,
                      const struct op_params *params, float *y) {
    vec_f32 mean = vec_zero(), squares = vec_zero();
    if (params->is_centred) {
        for (size_t i = 0; i < n; i += VEC_LANES)
            mean = vec_add(mean, vec_load_up_to(x + i, n - i));
        mean = vec_splat(vec_fold(mean) / (float)n);
    }
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vec_f32 centred = vec_sub(vec_load_up_to(x + i, n - i), mean);
        if (n - i < VEC_LANES)
            centred = vec_select(vec_lanes_below(n - i), centred, vec_zero());
        squares = vec_fma(centred, centred, squares);
    }
    vec_f32 inverse = vec_splat(1.0f / sqrtf(vec_fold(squares) / (float)n + params->epsilon));
    for (size_t i = 0; i < n; i += VEC_LANES) {
        vec_f32 result = vec_mul(vec_sub(vec_load_up_to(x + i, n - i), mean), inverse);
        if (weight)
            result = vec_mul(result, vec_load_up_to(weight + i, n - i));
        if (bias)
            result = vec_add(result, vec_load_up_to(bias + i, n - i));
        vec_store_up_to(y + i, result, n - i);
    }
}

void kernel_norm(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t n = op_norm_columns(op);
    for (size_t row = first; row < end; row++)
        for (size_t at = 0; at < op->in[0].shape[1]; at += n)
            normalise(tensor_floats(&op->in[0], row) + at, n, op->in[1].data, op->in[2].data,
                      &op->params, tensor_floats(&op->out[0], row) + at);
}

static void rotate(const float *x, const float *table, size_t n, float *y) {
    for (size_t i = 0; i < n; i += VEC_LANES) {
        size_t left = n - i;
        vec_f32 a = vec_load_up_to(x + i, left), b = vec_load_up_to(x + n + i, left);
        vec_f32 cosine = vec_load_up_to(table + i, left),
                sine = vec_load_up_to(table + n + i, left);
        vec_store_up_to(y + i, vec_sub(vec_mul(a, cosine), vec_mul(b, sine)), left);
        vec_store_up_to(y + n + i, vec_add(vec_mul(b, cosine), vec_mul(a, sine)), left);
    }
}

void kernel_rope(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t head_size = op->params.head_size, n = op->in[1].shape[1] / 2;
    size_t width = op->in[0].shape[1];
    bool is_usual = !op->params.is_paired && !op->params.is_reversed;
    for (size_t row = first; row < end; row++) {
        const float *x = tensor_floats(&op->in[0], row);
        float *y = tensor_floats(&op->out[0], row);
        if (tensor_exists(&op->in[2])) {
            for (size_t at = 0; at < width; at += head_size)
                normalise(x + at, head_size, op->in[2].data, NULL, &op->params, y + at);
            x = y;
        } else if (2 * n < head_size || !is_usual) {
            memmove(y, x, width * sizeof *y);
        }
        for (size_t at = 0; at < width; at += head_size) {
            if (is_usual)
                rotate(x + at, tensor_floats(&op->in[1], row), n, y + at);
            else
                rope_turn(&op->params, tensor_floats(&op->in[1], row), n, y + at);
        }
    }
}

/* Stores a whole vector in the cache's type. */
ALWAYS_INLINE void store_cached(void *to, vec_f32 v, bool is_half) {
    vec_f32 clamped = vec_max(vec_splat(-F16_MAX), vec_min(vec_splat(F16_MAX), v));
    if (is_half)
        vec_store_f16(to, vec_sub(clamped, vec_mul(vec_mul(v, vec_zero()), v)));
    else
        vec_store(to, v);
}

ALWAYS_INLINE void append_head(const float *key, const float *value, size_t n, bool is_half,
                               char *cached_key, char *cached_value) {
    size_t size = is_half ? sizeof(uint16_t) : sizeof(float);
    for (size_t d = 0; d < n; d += VEC_LANES) {
        store_cached(cached_value + d * size, vec_load_up_to(value + d, n - d), is_half);
        float lanes[VEC_LANES];
        store_cached(lanes, vec_load_up_to(key + d, n - d), is_half);
        for (size_t i = 0; i < min_size(VEC_LANES, n - d); i++)
            memcpy(cached_key + (d + i) * KV_PAGE_TOKENS * size, (char *)lanes + i * size, size);
    }
}

void kernel_kv_append(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    const struct tensor *keys = &op->in[KV_KEYS], *values = &op->in[KV_VALUES];
    size_t n = keys->shape[2], size = dtype_table[keys->type].block_bytes;
    /* Head by head, so that the lines of a transposed page stay in the first-level cache. */
    for (size_t head = 0; head < keys->shape[1]; head++) {
        for (size_t row = first; row < end; row++) {
            if (!kv_is_stored(op, row))
                continue;
            const int32_t *pages = kv_row_pages(op, row);
            size_t position = tensor_index(&op->in[KV_POSITIONS], row);
            const float *key = tensor_floats(&op->in[KV_ROWS], row) + head * n;
            const float *value = tensor_floats(&op->in[KV_VALUE_ROWS], row) + head * n;
            char *to_key = (char *)keys->data + kv_key_index(op, pages, head, position) * size;
            char *to_value =
                (char *)values->data + kv_value_index(op, pages, head, position) * size;
            if (keys->type == DTYPE_I8) {
                kv_store_i8(key, n, (int8_t *)to_key, KV_PAGE_TOKENS,
                            kv_scales(keys, pages, head, position));
                kv_store_i8(value, n, (int8_t *)to_value, 1,
                            kv_scales(values, pages, head, position));
            } else if (keys->type == DTYPE_F16) {
                append_head(key, value, n, true, to_key, to_value);
            } else {
                append_head(key, value, n, false, to_key, to_value);
            }
        }
    }
}

void kernel_route(const struct op *op, size_t first, size_t end, void *scratch) {
    route_rows(op, first, end, kernel_order_row, scratch);
}

void kernel_combine(const struct op *op, size_t first, size_t end, void *scratch UNUSED) {
    size_t n_parts = op->params.n_parts, width = op->in[COMBINE_PARTS].shape[1] / n_parts;
    const struct tensor *shared = &op->in[COMBINE_SHARED];
    for (size_t row = first; row < end; row++) {
        const float *parts = tensor_floats(&op->in[COMBINE_PARTS], row);
        const float *weights = tensor_floats(&op->in[COMBINE_WEIGHTS], row);
        for (size_t at = 0; at < op->out[0].shape[1]; at += width, weights += n_parts) {
            for (size_t i = 0; i < width; i += VEC_LANES) {
                vec_f32 sum = vec_zero();
                for (size_t j = 0; j < n_parts; j++)
                    sum = vec_fma(vec_splat(weights[j]),
                                  vec_load_up_to(parts + j * width + i, width - i), sum);
                if (tensor_exists(shared))
                    sum = vec_add(sum,
                                  vec_load_up_to(tensor_floats(shared, row) + at + i, width - i));
                vec_store_up_to(tensor_floats(&op->out[0], row) + at + i, sum, width - i);
            }
        }
    }
}
