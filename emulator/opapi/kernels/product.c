/* The matrix product. Lanes run across the rows of x, so rows cannot touch each other, and weights
 * are used where they lie: a small block is widened to floats, and each of those is broadcast. */
#include "backends/cpu/kernels/vec_math.h"
#include "opapi/kernels/names.h"
#include "opapi/kernels/widen.h"

#include <float.h>
#include <stdalign.h>

enum {
    TILE_COLUMNS = VEC_ACCUMULATORS < 12 ? VEC_ACCUMULATORS : 12,
    BLOCK_DEPTH = 192
};

_Static_assert((int)TILE_ROWS == (int)VEC_LANES && PANEL_COLUMNS % TILE_COLUMNS == 0 &&
                   BLOCK_DEPTH % GROUP_STEP == 0,
               "tiles must fit together");

#define EACH_VECTOR(c)                                                                             \
    UNROLL                                                                                         \
    for (size_t c = 0; (c) < TILE_COLUMNS; (c)++)

/* Some columns of the weight. */
struct tile {
    size_t first_column, n_columns, n_groups;
    const float *scales, *zeros; /* [n_columns][n_groups] */
};

void heavy_pack_rows(const struct product *product, const struct grid *x, float *packed) {
    alignas(CACHE_LINE) float rows[TILE_ROWS][BLOCK_DEPTH];
    memset(rows + product->n_rows, 0, (TILE_ROWS - product->n_rows) * sizeof rows[0]);
    for (size_t first = 0; first < product->depth; first += BLOCK_DEPTH) {
        size_t n = min_size(BLOCK_DEPTH, product->depth - first);
        for (size_t r = 0; r < product->n_rows; r++)
            heavy_read(x, grid_index(x, r, first, 0, 0), x->strides[1], n, rows[r]);
        float *to = packed + first * TILE_ROWS;
        for (size_t k = 0; k < n; k++) {
            UNROLL
            for (size_t r = 0; r < TILE_ROWS; r++)
                to[k * TILE_ROWS + r] = rows[r][k];
        }
        if (x->type == ACL_FLOAT && product->rounds_to_half)
            heavy_round_to_half(to, n * TILE_ROWS);
        for (size_t k = 0; k < n && x->type != ACL_FLOAT16; k++) {
            vec_f32 v = vec_load(to + k * TILE_ROWS);
            vec_mask is_tiny = vec_i32_less(vec_magnitude_bits(v), vec_bits(vec_splat(FLT_MIN)));
            vec_store(to + k * TILE_ROWS, vec_select(is_tiny, vec_zero(), v));
        }
    }
}

/* ---- Sums ---- */

/* `weights` are the tile's for one term, `stride` apart. */
ALWAYS_INLINE void add_term(vec_f32 sums[TILE_COLUMNS], const float *x, const float *weights,
                            size_t stride) {
    vec_f32 rows = vec_load(x);
    EACH_VECTOR (c)
        sums[c] = vec_fma(rows, vec_splat(weights[c * stride]), sums[c]);
}

ALWAYS_INLINE void end_part(vec_f32 sums[TILE_COLUMNS], float total[TILE_COLUMNS][TILE_ROWS]) {
    EACH_VECTOR (c) {
        vec_store(total[c], vec_add(vec_load(total[c]), sums[c]));
        sums[c] = vec_zero();
    }
}

/* ---- Any weights: widen a block, then use it ---- */

static void widen_column(const struct product *product, const struct tile *tile, size_t c,
                         size_t first, size_t n, float *to) {
    const struct grid *weight = &product->weight;
    heavy_read(weight, grid_index(weight, first, tile->first_column + c, 0, 0), weight->strides[0],
               n, to);
    if (weight->type == ACL_FLOAT && product->rounds_to_half)
        heavy_round_to_half(to, n);
    for (size_t k = 0; k < n && product->scale.data; k += VEC_LANES) {
        size_t at = c * tile->n_groups + (first + k) / product->group;
        vec_f32 codes = vec_load_up_to(to + k, n - k);
        if (product->zero.data)
            codes = vec_add(codes, vec_splat(tile->zeros[at]));
        vec_store(to + k, vec_mul(codes, vec_splat(tile->scales[at])));
    }
}

static void multiply_blocks(const struct product *product, const struct tile *tile, const float *x,
                            float total[TILE_COLUMNS][TILE_ROWS]) {
    alignas(CACHE_LINE) float block[TILE_COLUMNS * BLOCK_DEPTH];
    memset(block + tile->n_columns * BLOCK_DEPTH, 0,
           (TILE_COLUMNS - tile->n_columns) * BLOCK_DEPTH * sizeof *block);
    vec_f32 sums[TILE_COLUMNS];
    EACH_VECTOR (c)
        sums[c] = vec_zero();
    size_t n_left = product->span;
    for (size_t first = 0; first < product->depth; first += BLOCK_DEPTH) {
        size_t n = min_size(BLOCK_DEPTH, product->depth - first);
        for (size_t c = 0; c < tile->n_columns; c++)
            widen_column(product, tile, c, first, n, block + c * BLOCK_DEPTH);
        for (size_t k = 0; k < n; k++, x += TILE_ROWS) {
            add_term(sums, x, block + k, BLOCK_DEPTH);
            if (--n_left == 0) {
                end_part(sums, total);
                n_left = product->span;
            }
        }
    }
    end_part(sums, total);
}

/* ---- Contiguous columns: widen the next step of 32 terms between the FMAs of this one ---- */

ALWAYS_INLINE size_t weight_bits(aclDataType type) {
    return type == ACL_INT4 ? 4 : type == ACL_INT8 ? 8 : 8 * float_bytes(type);
}

/* These types come out of widen_step with the even terms before the odd ones. */
ALWAYS_INLINE bool is_unzipped(aclDataType type) {
    return type == ACL_INT4 || type == ACL_BF16;
}

ALWAYS_INLINE void widen_step(aclDataType type, const char *from, const float *scale, float *to) {
    if (type == ACL_INT8) {
        UNROLL
        for (size_t i = 0; i < GROUP_STEP; i += VEC_LANES)
            vec_store(to + i, vec_mul(vec_from_i32(vec_load_i8(from + i)), vec_splat(*scale)));
    } else if (type == ACL_INT4) { /* each nibble keeps its sign at the top of a lane */
        vec_f32 low = vec_from_i32(vec_shift_left(vec_load_i8(from), 28));
        vec_store(to, vec_mul(low, vec_splat(*scale * 0x1p-28f)));
        vec_f32 high = vec_from_i32(vec_and(vec_load_i8(from), vec_i32_splat(~15)));
        vec_store(to + VEC_LANES, vec_mul(high, vec_splat(*scale * 0x1p-4f)));
    } else if (type == ACL_BF16) {
        vec_i32 pairs = vec_i32_load(from);
        vec_store(to, vec_from_bits(vec_shift_left(pairs, 16)));
        vec_store(to + VEC_LANES, vec_from_bits(vec_and(pairs, vec_i32_splat(~0xffff))));
    } else {
        widen_lanes(type, from, to);
        widen_lanes(type, from + VEC_LANES * float_bytes(type), to + VEC_LANES);
    }
}

ALWAYS_INLINE void multiply_steps(aclDataType type, const struct product *product,
                                  const struct tile *tile, const float *x,
                                  float total[TILE_COLUMNS][TILE_ROWS]) {
    enum {
        TURN_COLUMNS = (TILE_COLUMNS * SPAN_STEP + GROUP_STEP - 1) / GROUP_STEP
    };
    const struct grid *weight = &product->weight;
    size_t bits = weight_bits(type), step_bytes = GROUP_STEP * bits / 8, n_groups = tile->n_groups;
    size_t column_bytes = (size_t)weight->strides[1] * bits / 8;
    bool has_next_tile = tile->first_column + 2 * TILE_COLUMNS <= product->n_columns;
    const char *from =
        weight->data + (size_t)grid_index(weight, 0, tile->first_column, 0, 0) * bits / 8;
    const char *ahead = has_next_tile ? from + TILE_COLUMNS * column_bytes : from;
    const float *scales = tile->scales;

    alignas(CACHE_LINE) float steps[2][TILE_COLUMNS * GROUP_STEP];
    for (size_t c = 0; c < TILE_COLUMNS; c++)
        widen_step(type, from + c * column_bytes, scales + c * n_groups, steps[0] + c * GROUP_STEP);

    /* A turn adds SPAN_STEP terms. One flat loop of them keeps the sums in registers. */
    const float *weights = NULL;
    float *next = NULL, *next_end = NULL;
    size_t column = 0, scale = 0, group_end = product->group, depth = product->depth;
    for (size_t k = 0; k < depth;) {
        vec_f32 sums[TILE_COLUMNS];
        EACH_VECTOR (c)
            sums[c] = vec_zero();
        for (size_t end = k + min_size(product->span, depth - k); k < end; k += SPAN_STEP) {
            if (k % GROUP_STEP == 0) {
                weights = steps[k / GROUP_STEP % 2];
                next = steps[1 - k / GROUP_STEP % 2];
                next_end = k + GROUP_STEP < depth ? next + COUNT_OF(steps[0]) : next;
                column = k * bits / 8;
                scale = 0;
                if (bits <= 8 && k + GROUP_STEP == group_end) {
                    group_end += product->group;
                    scales++;
                }
            }
            for (size_t c = 0; c < TURN_COLUMNS && next < next_end; c++) {
                for (size_t line = 0; line < step_bytes; line += CACHE_LINE)
                    __builtin_prefetch(ahead + column + line, 0, 2);
                widen_step(type, from + step_bytes + column, scales + scale, next);
                column += column_bytes;
                scale += n_groups;
                next += GROUP_STEP;
            }
            UNROLL
            for (size_t i = 0; i < SPAN_STEP; i++, x += TILE_ROWS)
                add_term(sums, x, weights + (is_unzipped(type) ? i % 2 * VEC_LANES + i / 2 : i),
                         GROUP_STEP);
            weights += is_unzipped(type) ? SPAN_STEP / 2 : SPAN_STEP;
        }
        end_part(sums, total);
    }
}

typedef void tile_fn(const struct product *product, const struct tile *tile, const float *x,
                     float total[TILE_COLUMNS][TILE_ROWS]);

#define STEPS_OF(name, type)                                                                       \
    static void name(const struct product *product, const struct tile *tile, const float *x,       \
                     float total[TILE_COLUMNS][TILE_ROWS]) {                                       \
        multiply_steps(type, product, tile, x, total);                                             \
    }

STEPS_OF(multiply_int4, ACL_INT4)
STEPS_OF(multiply_int8, ACL_INT8)
STEPS_OF(multiply_f16, ACL_FLOAT16)
STEPS_OF(multiply_bf16, ACL_BF16)
STEPS_OF(multiply_f32, ACL_FLOAT)

/* For tiles with all their columns. */
static tile_fn *choose_tile_fn(const struct product *product) {
    const struct grid *weight = &product->weight;
    if (weight->strides[0] != 1 || product->depth == 0 || product->depth % GROUP_STEP != 0 ||
        product->zero.data)
        return multiply_blocks;
    switch (weight->type) {
    case ACL_INT4: /* widen_step would push a tiny BF16 scale out of range */
        return (weight->offset | weight->strides[1]) % 2 == 0 && product->scale.type == ACL_FLOAT16
                   ? multiply_int4
                   : multiply_blocks;
    case ACL_INT8:
        return multiply_int8;
    case ACL_FLOAT16:
        return multiply_f16;
    case ACL_BF16:
        return multiply_bf16;
    default:
        return product->rounds_to_half ? multiply_blocks : multiply_f32;
    }
}

/* ---- A panel ---- */

/* Into [n_columns][n_groups]. */
static void read_groups(const struct grid *from, size_t first_column, size_t n_columns,
                        size_t n_groups, float *to) {
    if (!from->data)
        return;
    if (from->strides[0] == 1 && from->strides[1] == (int64_t)n_groups) {
        heavy_read(from, grid_index(from, 0, first_column, 0, 0), 1, n_columns * n_groups, to);
        return;
    }
    for (size_t c = 0; c < n_columns; c++)
        heavy_read(from, grid_index(from, 0, first_column + c, 0, 0), from->strides[0], n_groups,
                   to + c * n_groups);
}

static void write_panel(const struct product *product, size_t first_column, size_t n_columns,
                        float sums[PANEL_COLUMNS][TILE_ROWS]) {
    const struct grid *bias = &product->bias, *out = &product->out;
    alignas(CACHE_LINE) float rows[TILE_ROWS][PANEL_COLUMNS];
    for (size_t c = 0; c < n_columns; c++) {
        UNROLL
        for (size_t r = 0; r < TILE_ROWS; r++)
            rows[r][c] = sums[c][r];
    }
    for (size_t r = 0; r < product->n_rows; r++) {
        if (bias->data) {
            float terms[PANEL_COLUMNS];
            heavy_read(bias, grid_index(bias, r, first_column, 0, 0), bias->strides[1], n_columns,
                       terms);
            for (size_t c = 0; c < n_columns; c++)
                rows[r][c] += terms[c];
        }
        heavy_write(out, grid_index(out, r, first_column, 0, 0), out->strides[1], n_columns,
                    rows[r]);
    }
}

void heavy_multiply(const struct product *product, const float *packed, size_t first_column,
                    float *scratch) {
    size_t n_columns = min_size(PANEL_COLUMNS, product->n_columns - first_column);
    size_t n_groups = product->scale.data ? div_up(product->depth, product->group) : 0;
    float *scales = scratch, *zeros = scratch + PANEL_COLUMNS * n_groups;
    read_groups(&product->scale, first_column, n_columns, n_groups, scales);
    read_groups(&product->zero, first_column, n_columns, n_groups, zeros);

    tile_fn *multiply_whole = choose_tile_fn(product);
    alignas(CACHE_LINE) float sums[PANEL_COLUMNS][TILE_ROWS] = {0};
    for (size_t c = 0; c < n_columns; c += TILE_COLUMNS) {
        struct tile tile = {
            .first_column = first_column + c,
            .n_columns = min_size(TILE_COLUMNS, n_columns - c),
            .n_groups = n_groups,
            .scales = scales + c * n_groups,
            .zeros = zeros + c * n_groups,
        };
        tile_fn *multiply = tile.n_columns == TILE_COLUMNS ? multiply_whole : multiply_blocks;
        multiply(product, &tile, packed, sums + c);
    }
    write_panel(product, first_column, n_columns, sums);
}
