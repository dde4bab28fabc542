#include "backends/cpu/kernels/matmul_tile.h"

#include "backends/cpu/kernels/vec_math.h"

enum {
    MAX_PANELS = TILE_MAX_COLUMNS / PANEL,
    NEAR_BYTES = 8192, /* how far ahead a thin tile fetches, over all its panels */
    FP8_LINE_INPUTS = CACHE_LINE / PANEL
};

#ifdef VEC_HAS_BF16
#define KEEPS_BF16(type) ((type) == DTYPE_BF16)
#else
#define KEEPS_BF16(type) false
#endif

struct prepared_block {
    _Alignas(16) int32_t groups[BLOCK_GROUPS];
    float scale;
    union {                 /* for each of the weights' scales */
        int32_t offsets[2]; /* minus the zero point times the sum of its activations */
        float totals[2];    /* or that sum, for the weights' minimum */
    };
};

#define IS_QUANTISED(type) DTYPE_HAS_INTEGER_DOT(type)
#define TILE_ROWS(type) (IS_QUANTISED(type) ? VEC_QUANT_ROWS : VEC_PLAIN_ROWS)
#define TILE_PANELS(type) (IS_QUANTISED(type) ? VEC_QUANT_PANELS : VEC_PLAIN_PANELS)
#define BLOCK_BYTES(type)                                                                          \
    (IS_QUANTISED(type) ? sizeof(struct prepared_block)                                            \
                        : QUANT_BLOCK * (KEEPS_BF16(type) ? sizeof(uint16_t) : sizeof(float)))

/* ---- Preparing activations ---- */

ALWAYS_INLINE void prepare_quantised(enum dtype type, const vec_f32 x[2],
                                     struct prepared_block *block) {
    const struct quant_format *format = &quant_formats[type];
    uint32_t largest =
        (uint32_t)vec_i32_fold_max(vec_i32_max(vec_magnitude_bits(x[0]), vec_magnitude_bits(x[1])));
    vec_i32 codes[2] = {vec_i32_splat(0), vec_i32_splat(0)};
    if (quant_has_codes(largest)) {
        vec_f32 inverse = vec_splat(127.0f / f32_from_bits(largest));
        codes[0] = vec_round(vec_mul(x[0], inverse));
        codes[1] = vec_round(vec_mul(x[1], inverse));
    }
    vec_store_i8(block->groups, codes[0]);
    vec_store_i8(block->groups + BLOCK_GROUPS / 2, codes[1]);
    block->scale = quant_activation_scale(largest);
    if (format->n_scales == 1)
        codes[0] = vec_i32_add(codes[0], codes[1]);
    UNROLL
    for (int run = 0; run < format->n_scales; run++) {
        int32_t sum = vec_i32_fold(codes[run]);
        if (format->has_minimum)
            block->totals[run] = (float)sum * block->scale;
        else
            block->offsets[run] = -format->zero_point * sum;
    }
}

ALWAYS_INLINE vec_f32 round_to_bf16(vec_f32 x) {
    vec_i32 odd = vec_and(vec_shift_right(vec_bits(x), 16), vec_i32_splat(1));
    vec_i32 rounded = vec_i32_add(vec_bits(x), vec_i32_add(odd, vec_i32_splat(0x7fff)));
    vec_f32 y = vec_from_bits(vec_and(rounded, vec_i32_splat(-0x10000)));
    vec_mask is_tiny =
        vec_i32_less(vec_magnitude_bits(y), vec_i32_splat(BF16_SMALLEST_OPERAND << 16));
    vec_mask is_nan = vec_i32_less(vec_i32_splat(F32_INFINITY_BITS), vec_magnitude_bits(x));
    return vec_select(is_nan, vec_splat(NAN), vec_select(is_tiny, vec_zero(), y));
}

ALWAYS_INLINE void prepare_plain(enum dtype type, vec_f32 x, char *block, size_t half) {
    if (type == DTYPE_BF16)
        x = round_to_bf16(x);
#ifdef VEC_HAS_BF16
    if (type == DTYPE_BF16) {
        vec_store_bf16((uint16_t *)block + half * VEC_LANES, x);
        return;
    }
#endif
    vec_store((float *)block + half * VEC_LANES, x);
}

ALWAYS_INLINE void prepare(enum dtype type, const float *x, size_t n, char *block, size_t stride) {
    for (size_t at = 0; at < n; at += QUANT_BLOCK, block += stride) {
        const float *values = x + at;
        float padded[QUANT_BLOCK];
        if (n - at < QUANT_BLOCK) {
            /* Minus zero times the weights' padding is minus zero, which changes no sum. */
            for (size_t i = 0; i < QUANT_BLOCK; i++)
                padded[i] = i < n - at ? values[i] : -0.0f;
            values = padded;
        }
        vec_f32 halves[2] = {vec_load(values), vec_load(values + VEC_LANES)};
        if (IS_QUANTISED(type)) {
            prepare_quantised(type, halves, (struct prepared_block *)block);
        } else {
            prepare_plain(type, halves[0], block, 0);
            prepare_plain(type, halves[1], block, 1);
        }
    }
}

/* ---- Multiplying ---- */

struct tile {
    vec_f32 sums[TILE_MAX_ROWS][MAX_PANELS];
};

/* The panels that are multiplied at once. A tile of few rows waits on memory, which is fastest when
 * it is read as one stream, so it takes them one by one. That is unless a step has so few bytes
 * that the latency of one chain of sums would be the limit. */
ALWAYS_INLINE size_t panels_at_once(enum dtype type, size_t n_rows) {
    bool has_long_steps = IS_QUANTISED(type) || KEEPS_BF16(type) || type == DTYPE_F32;
    return n_rows < TILE_ROWS(type) && has_long_steps ? 1 : TILE_PANELS(type);
}

#define EACH_PANEL(p)                                                                              \
    UNROLL                                                                                         \
    for (size_t p = 0, n_##p = panels_at_once(type, n_rows); (p) < n_##p; (p)++)
#define EACH_ROW(r)                                                                                \
    UNROLL                                                                                         \
    for (size_t r = 0; (r) < n_rows; (r)++)

/* A field, moved up to bit `to` of each byte. */
ALWAYS_INLINE vec_i32 load_field(const char *lines, struct packed_field field, unsigned to) {
    vec_i32 bits = vec_i32_load(lines + (size_t)field.line * CACHE_LINE);
    if (field.shift != to)
        bits = field.shift < to ? vec_shift_left(bits, to - field.shift)
                                : vec_shift_right(bits, field.shift - to);
    return vec_and(bits, vec_i32_splat((int32_t)(packed_field_mask(field) << to)));
}

ALWAYS_INLINE vec_i32 load_codes(enum dtype type, const char *lines, size_t group) {
    const struct quant_format *format = &quant_formats[type];
    if (format->bits == 8)
        return vec_i32_load(lines + group * CACHE_LINE);
    struct packed_field low = packed_low_field(format->bits, group);
    struct packed_field high = packed_high_field(format->bits, group);
    vec_i32 codes = load_field(lines, low, 0);
    if (high.n_bits)
        codes = vec_or(codes, load_field(lines, high, low.n_bits));
    return format->levels ? vec_look_up(quant_levels[format->levels], codes) : codes;
}

/* The `bits` for vec_dot. It takes at least 128 >> bits steps, and half a block has only four. */
ALWAYS_INLINE int dot_bits(enum dtype type) {
    const struct quant_format *format = &quant_formats[type];
    if (format->levels)
        return format->levels == LEVELS_MX ? 5 : 8;
    return format->bits < 4 ? 5 : format->bits;
}

/* 2 to the power of each signed byte. Of the two forms, the second wins where that is subnormal. */
ALWAYS_INLINE vec_f32 load_powers(const char *bytes) {
    vec_i32 powers = vec_load_i8(bytes);
    return vec_from_bits(vec_i32_max(vec_shift_left(vec_i32_add(powers, vec_i32_splat(127)), 23),
                                     vec_shift_left(vec_i32_add(powers, vec_i32_splat(129)), 21)));
}

/* The scales or the minimums of one run of a block. */
ALWAYS_INLINE vec_f32 load_scales(enum dtype type, const char *panel, struct packed_offsets at,
                                  size_t run, bool is_minimum) {
    if (quant_formats[type].is_mx)
        return load_powers(panel + at.factors);
    vec_f32 factors = vec_load_f16(panel + at.factors + (is_minimum ? FACTOR_ROW_BYTES : 0));
    if (!quant_formats[type].is_k)
        return factors;
    bool has_nibbles = quant_has_nibble_multipliers(type);
    size_t row = is_minimum && !has_nibbles ? 1 : run;
    vec_i32 multipliers = vec_load_i8(panel + at.multipliers + row * PANEL);
    if (has_nibbles)
        multipliers =
            vec_and(is_minimum ? vec_shift_right(multipliers, 4) : multipliers, vec_i32_splat(15));
    return vec_mul(factors, vec_from_i32(multipliers));
}

/* Adds the part of a block that shares one scale. */
ALWAYS_INLINE void add_quantised_run(enum dtype type, size_t n_rows, const char *const *panels,
                                     struct packed_offsets at, const struct prepared_block *x,
                                     size_t run, struct tile *tile) {
    int bits = dot_bits(type);
    size_t n_groups = BLOCK_GROUPS / (size_t)quant_formats[type].n_scales;
    static const int32_t no_offset = 0;
    const int32_t *offsets[TILE_MAX_ROWS];
    vec_dot dots[TILE_MAX_ROWS][MAX_PANELS];
    EACH_ROW (r) {
        offsets[r] = quant_formats[type].zero_point ? &x[r].offsets[run] : &no_offset;
        EACH_PANEL (p)
            dots[r][p] = vec_dot_begin(offsets[r], bits);
    }
    UNROLL
    for (size_t step = 0; step < n_groups; step++) {
        size_t group = run * n_groups + step;
        vec_i32 codes[MAX_PANELS];
        EACH_PANEL (p)
            codes[p] = load_codes(type, panels[p] + at.codes, group);
        EACH_ROW (r)
            EACH_PANEL (p)
                dots[r][p] = vec_dot_step(dots[r][p], codes[p], x[r].groups[group], bits, step);
    }
    vec_f32 scales[MAX_PANELS];
    EACH_PANEL (p)
        scales[p] = load_scales(type, panels[p], at, run, false);
    EACH_ROW (r)
        EACH_PANEL (p)
            tile->sums[r][p] = vec_fma(vec_from_i32(vec_dot_end(dots[r][p], offsets[r], bits)),
                                       vec_mul(scales[p], vec_splat(x[r].scale)), tile->sums[r][p]);
    if (!quant_formats[type].has_minimum)
        return;
    EACH_PANEL (p) {
        vec_f32 minimums = load_scales(type, panels[p], at, run, true);
        EACH_ROW (r)
            tile->sums[r][p] = vec_fma(minimums, vec_splat(x[r].totals[run]), tile->sums[r][p]);
    }
}

ALWAYS_INLINE void add_quantised_block(enum dtype type, size_t n_rows, const char *const *panels,
                                       size_t block, const struct prepared_block *x,
                                       struct tile *tile) {
    struct packed_offsets at = packed_block_offsets(type, block);
    add_quantised_run(type, n_rows, panels, at, x, 0, tile);
    if (quant_formats[type].n_scales == 2)
        add_quantised_run(type, n_rows, panels, at, x, 1, tile);
}

/* The weights of input k, as f32. */
ALWAYS_INLINE vec_f32 load_plain(enum dtype type, const char *block, size_t k) {
    if (type == DTYPE_F32)
        return vec_load((const float *)block + k * PANEL);
    if (type == DTYPE_F16)
        return vec_load_f16((const uint16_t *)block + k * PANEL);
    vec_i32 pairs = vec_i32_load(block + k / 2 * CACHE_LINE);
    return vec_from_bits(k % 2 ? vec_and(pairs, vec_i32_splat(-0x10000))
                               : vec_shift_left(pairs, 16));
}

/* Adds inputs 2 * pair and 2 * pair + 1 of the block that starts `at` bytes into each panel. */
ALWAYS_INLINE void add_plain_pair(enum dtype type, size_t n_rows, const char *const *panels,
                                  size_t at, const char *x, size_t pair, struct tile *tile) {
#ifdef VEC_HAS_BF16
    if (type == DTYPE_BF16) {
        vec_i32 pairs[MAX_PANELS];
        EACH_PANEL (p)
            pairs[p] = vec_i32_load(panels[p] + at + pair * CACHE_LINE);
        EACH_ROW (r) {
            vec_i32 both = vec_i32_splat(((const int32_t *)(x + r * BLOCK_BYTES(type)))[pair]);
            EACH_PANEL (p)
                tile->sums[r][p] = vec_fma_bf16(pairs[p], both, tile->sums[r][p]);
        }
        return;
    }
#endif
    size_t pair_bytes = 2 * PANEL * (type == DTYPE_F32 ? sizeof(float) : sizeof(uint16_t));
    UNROLL
    for (size_t i = 0; i < 2; i++) {
        size_t k = type == DTYPE_BF16 ? 1 - i : i;
        vec_f32 weights[MAX_PANELS];
        EACH_PANEL (p)
            weights[p] = load_plain(type, panels[p] + at + pair * pair_bytes, k);
        EACH_ROW (r) {
            vec_f32 value = vec_splat(((const float *)x)[r * QUANT_BLOCK + 2 * pair + k]);
            EACH_PANEL (p)
                tile->sums[r][p] = vec_fma(value, weights[p], tile->sums[r][p]);
        }
    }
}

ALWAYS_INLINE const char *fetch_lines(const char *ahead, size_t n_lines) {
    for (const char *end = ahead + n_lines * CACHE_LINE; ahead != end; ahead += CACHE_LINE)
        __builtin_prefetch(ahead, 0, 2);
    return ahead;
}

/* Fetches `n_bytes` of each panel a little after `at`, or past its end of the next strip's. */
ALWAYS_INLINE void fetch_near(enum dtype type, size_t n_rows, const char *const *panels,
                              size_t panel_bytes, size_t at, size_t n_bytes) {
    size_t n_panels = panels_at_once(type, n_rows);
    at += NEAR_BYTES / n_panels;
    at += at < panel_bytes ? 0 : (n_panels - 1) * panel_bytes;
    EACH_PANEL (p) {
        UNROLL
        for (size_t line = 0; line < n_bytes; line += CACHE_LINE)
            __builtin_prefetch(panels[p] + at + line, 0, 3);
    }
}

/* What to multiply the results of vec_load_fp8 by. */
ALWAYS_INLINE vec_f32 load_fp8_scales(const char *line) {
    vec_f32 scales = vec_load((const float *)line);
    return vec_select(vec_i32_less(vec_bits(scales), vec_i32_splat(0)), vec_splat(NAN),
                      vec_mul(scales, vec_splat(256.0f)));
}

/* Adds the inputs of one line of codes, which is `at` bytes into each panel. */
ALWAYS_INLINE void add_fp8_line(enum dtype type, size_t n_rows, const char *const *panels,
                                size_t at, const vec_f32 *scales, const float *x,
                                struct tile *tile) {
    UNROLL
    for (size_t k = 0; k < FP8_LINE_INPUTS; k++) {
        vec_f32 weights[MAX_PANELS];
        EACH_PANEL (p)
            weights[p] =
                vec_mul(vec_load_fp8(panels[p] + at + k / 2 * 2 * PANEL, k % 2), scales[p]);
        EACH_ROW (r) {
            vec_f32 value = vec_splat(x[r * QUANT_BLOCK + k]);
            EACH_PANEL (p)
                tile->sums[r][p] = vec_fma(value, weights[p], tile->sums[r][p]);
        }
    }
}

ALWAYS_INLINE void add_fp8_blocks(enum dtype type, size_t n_rows, const struct tile_job *job,
                                  const char *const *panels, struct packed_fp8_layout layout,
                                  struct tile *tile) {
    enum {
        SCALE_BLOCKS = FP8_BLOCK / QUANT_BLOCK,
        BLOCK_LINES = QUANT_BLOCK / FP8_LINE_INPUTS
    };
    bool is_whole = n_rows == TILE_ROWS(type);
    const float *x = (const float *)job->prepared;
    const char *ahead = job->ahead;
    for (size_t b = 0; b * SCALE_BLOCKS < job->n_blocks; b++) {
        size_t at = b * layout.code_step, scales_at = layout.first_scales + b * layout.scale_step;
        vec_f32 scales[MAX_PANELS];
        EACH_PANEL (p) {
            scales[p] = load_fp8_scales(panels[p] + scales_at);
            __builtin_prefetch(panels[p] + scales_at + layout.scale_step, 0, 3);
        }
        size_t n_blocks = min_size(SCALE_BLOCKS, job->n_blocks - b * SCALE_BLOCKS);
        for (size_t block = 0; block < n_blocks; block++, x += n_rows * QUANT_BLOCK) {
            for (size_t line = 0; line < BLOCK_LINES; line++, at += CACHE_LINE) {
                if (is_whole)
                    ahead = fetch_lines(ahead, (job->n_lines_ahead + line) / BLOCK_LINES);
                else
                    fetch_near(type, n_rows, panels, job->panel_bytes, at, CACHE_LINE);
                add_fp8_line(type, n_rows, panels, at, scales, x + line * FP8_LINE_INPUTS, tile);
            }
        }
    }
}

ALWAYS_INLINE void add_blocks(enum dtype type, size_t n_rows, const struct tile_job *job,
                              const char *const *panels, struct tile *tile) {
    enum {
        PLAIN_PARTS = 4,
        PART_PAIRS = QUANT_BLOCK / 2 / PLAIN_PARTS
    };
    bool is_whole = n_rows == TILE_ROWS(type);
    const char *x = job->prepared, *ahead = job->ahead;
    for (size_t block = 0; block < job->n_blocks; block++, x += n_rows * BLOCK_BYTES(type)) {
        if (IS_QUANTISED(type)) {
            size_t n_bytes = packed_unit_bytes(type) / packed_unit_blocks(type);
            if (is_whole)
                ahead = fetch_lines(ahead, job->n_lines_ahead);
            else
                fetch_near(type, n_rows, panels, job->panel_bytes, block * n_bytes, n_bytes);
            add_quantised_block(type, n_rows, panels, block, (const struct prepared_block *)x,
                                tile);
            continue;
        }
        size_t part_bytes = 2 * PART_PAIRS * PANEL * (type == DTYPE_F32 ? 4 : 2);
        size_t at = block * PLAIN_PARTS * part_bytes;
        for (size_t part = 0; part < PLAIN_PARTS; part++) {
            if (is_whole)
                ahead = fetch_lines(ahead, (job->n_lines_ahead + part) / PLAIN_PARTS);
            else
                fetch_near(type, n_rows, panels, job->panel_bytes, at + part * part_bytes,
                           part_bytes);
            UNROLL
            for (size_t pair = 0; pair < PART_PAIRS; pair++)
                add_plain_pair(type, n_rows, panels, at, x, part * PART_PAIRS + pair, tile);
        }
    }
}

/* The code is for `type`. The weights are `stored`, which may be FP8's other layout. */
ALWAYS_INLINE void multiply(enum dtype type, enum dtype stored, size_t n_rows,
                            const struct tile_job *job, float sums[][TILE_MAX_COLUMNS]) {
    for (size_t first = 0; first < TILE_PANELS(type); first += panels_at_once(type, n_rows)) {
        struct tile tile;
        const char *panels[MAX_PANELS];
        EACH_PANEL (p) {
            panels[p] = job->weights + (first + p) * job->panel_bytes;
            EACH_ROW (r)
                tile.sums[r][p] = vec_zero();
        }
        if (type == DTYPE_FP8)
            add_fp8_blocks(type, n_rows, job, panels, packed_fp8_layout(stored, job->panel_bytes),
                           &tile);
        else
            add_blocks(type, n_rows, job, panels, &tile);
        EACH_ROW (r)
            EACH_PANEL (p)
                vec_store(&sums[r][(first + p) * PANEL], tile.sums[r][p]);
    }
}

/* ---- One copy of the above for each type and number of rows ---- */

/* FP8's two layouts share theirs. */
#define DEFINE_FP8(n_rows)                                                                         \
    __attribute__((noinline)) static void multiply_fp8_##n_rows(                                   \
        enum dtype stored, const struct tile_job *job, float sums[][TILE_MAX_COLUMNS]) {           \
        multiply(DTYPE_FP8, stored, n_rows, job, sums);                                            \
    }

DEFINE_FP8(1)
DEFINE_FP8(2)
DEFINE_FP8(3)
DEFINE_FP8(4)
DEFINE_FP8(5)
DEFINE_FP8(6)

/* Loops that stay rolled gain nothing from a known number of rows, so one copy serves for all. */
#ifdef ISOTILE_NO_UNROLL
#define DEFINE_ROLLED(type)                                                                        \
    __attribute__((noinline)) static void multiply_##type(                                         \
        size_t n_rows, const struct tile_job *job, float sums[][TILE_MAX_COLUMNS]) {               \
        multiply(type, type, n_rows, job, sums);                                                   \
    }
#define MULTIPLY(type, ...) multiply_##type(__VA_ARGS__)
#else
#define DEFINE_ROLLED(type)
#define MULTIPLY(type, ...) multiply(type, type, __VA_ARGS__)
#endif

#define DEFINE_MULTIPLY(type, n_rows)                                                              \
    static void multiply_##type##_##n_rows(const struct tile_job *job,                             \
                                           float sums[][TILE_MAX_COLUMNS]) {                       \
        if (dtype_is_fp8(type))                                                                    \
            multiply_fp8_##n_rows(type, job, sums);                                                \
        else if ((n_rows) <= TILE_ROWS(type))                                                      \
            MULTIPLY(type, n_rows, job, sums);                                                     \
    }

/* clang-format off */
#define DEFINE_TYPE(type)                                                                          \
    DEFINE_ROLLED(type)                                                                            \
    static void prepare_##type(const float *x, size_t n, char *blocks, size_t stride) {            \
        prepare(type, x, n, blocks, stride);                                                       \
    }                                                                                              \
    DEFINE_MULTIPLY(type, 1) DEFINE_MULTIPLY(type, 2) DEFINE_MULTIPLY(type, 3)                     \
    DEFINE_MULTIPLY(type, 4) DEFINE_MULTIPLY(type, 5) DEFINE_MULTIPLY(type, 6)

#define TABLE_ROW(type)                                                                            \
    [type] = {TILE_ROWS(type), TILE_PANELS(type), BLOCK_BYTES(type), prepare_##type,               \
              {multiply_##type##_1, multiply_##type##_2, multiply_##type##_3,                      \
               multiply_##type##_4, multiply_##type##_5, multiply_##type##_6}},
/* clang-format on */

EACH_WEIGHT_TYPE(DEFINE_TYPE)

const struct tile_kernel tile_kernels[N_WEIGHT_TYPES] = {EACH_WEIGHT_TYPE(TABLE_ROW)};
