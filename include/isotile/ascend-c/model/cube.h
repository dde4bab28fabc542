/* The calls of the 950's cube core.
 *
 * A matrix is cut into strips of columns, which lie one after the other, `pitch` rows apart. A
 * strip is 32 bytes wide, and in L0C 16 elements. L0B holds the right factor's transpose. */
#pragma once

#include "core.h"

enum class asc_load_l2_cache_mode {
    NORMAL_FIRST_VICTIM
};
enum class asc_store_l2_cache_mode {
    NORMAL_FIRST_VICTIM
};
enum class asc_dual_dst_mode {
    DUAL_DST_DISABLE
};
enum class asc_unit_flag_mode {
};
enum class asc_relu_pre_mode {
    NONE,
    NORMAL
};
enum class asc_quant_mode {
    NoQuant,
    F322F16,
    F322BF16
};

struct asc_fill_value_config {
    uint64_t repeat, blk_num, dst_gap;
};

namespace isotile::model {

constexpr uint64_t FRACTAL = 16, FRACTAL_BYTES = FRACTAL * BLOCK;

inline thread_local struct L1Layout { uint16_t n_matrices, row_blocks, pitch; } l1_layout;
inline thread_local uint16_t n_sum_matrices;

/* The source has `n_rows` runs, or if it is transposed `n_columns`. The last strip gets zeros. */
inline void load_l1(const char *name, Site site, Address to, Address from, uint64_t size,
                    uint64_t stride, uint64_t n_rows, uint64_t n_columns, bool is_transposed) {
    const auto layout = l1_layout;
    issue(name, site, PIPE_MTE2, ISOTILE_CALL_NEEDS_950, [=] {
        demand(layout.n_matrices == 1 && layout.row_blocks == 1,
               "asc_set_gm2l1_nz_para must have set one matrix, with its rows one block apart");
        const uint64_t width = BLOCK / size;
        for (uint64_t first = 0; first < n_columns && n_rows; first += width) {
            uint64_t n = n_columns - first < width ? n_columns - first : width;
            char *strip = (to + first / width * layout.pitch * BLOCK).write(n_rows * BLOCK);
            memset(strip, 0, n_rows * BLOCK);
            for (uint64_t i = 0; is_transposed && i < n; i++) {
                const char *run = (from + (first + i) * stride).read(n_rows * size, 1);
                for (uint64_t row = 0; row < n_rows; row++)
                    memcpy(strip + row * BLOCK + i * size, run + row * size, size);
            }
        }
        for (uint64_t row = 0; !is_transposed && row < n_rows && n_columns; row++) {
            const char *run = (from + row * stride).read(n_columns * size, 1);
            for (uint64_t at = 0; at < n_columns * size; at += BLOCK)
                memcpy((to + (at / BLOCK * layout.pitch + row) * BLOCK)
                           .reach(ISOTILE_ACCESS_LOOK, 1, 1),
                       run + at, n_columns * size - at < BLOCK ? n_columns * size - at : BLOCK);
        }
    });
}

/* All in fractals of 16 rows and one strip. */
struct Fractals {
    uint64_t first_row, first_strip, n_rows, n_strips, from_pitch, to_pitch;
};

inline void load_l0(const char *name, Site site, Address to, Address from, uint64_t size,
                    Fractals f, bool transposes) {
    issue(name, site, PIPE_MTE1, ISOTILE_CALL_NEEDS_950, [=] {
        const uint64_t width = BLOCK / size, n_rows = f.n_rows * FRACTAL;
        const uint64_t n_new_rows = transposes ? f.n_strips * width : n_rows;
        const uint64_t n_new_strips = transposes ? n_rows / width : f.n_strips;
        demand(!transposes || (n_rows % width == 0 && n_new_rows % FRACTAL == 0),
               "it transposes whole squares");
        demand(n_new_strips < 2 || n_new_rows <= f.to_pitch * FRACTAL, "the strips would overlap");
        char *out = to.reach(ISOTILE_ACCESS_LOOK, 1, FRACTAL_BYTES);
        for (uint64_t i = 0; i < n_new_strips; i++)
            (to + i * f.to_pitch * FRACTAL_BYTES).write(n_new_rows * BLOCK);
        for (uint64_t i = 0; i < f.n_strips; i++) {
            const char *strip =
                (from + ((f.first_strip + i) * f.from_pitch + f.first_row) * FRACTAL_BYTES)
                    .reach(ISOTILE_ACCESS_READ_PADDED, n_rows * BLOCK, BLOCK);
            if (!transposes)
                memcpy(out + i * f.to_pitch * FRACTAL_BYTES, strip, n_rows * BLOCK);
            for (uint64_t at = 0; transposes && at < n_rows * width; at++) {
                uint64_t row = i * width + at % width, column = at / width;
                memcpy(out + column / width * f.to_pitch * FRACTAL_BYTES + row * BLOCK +
                           column % width * size,
                       strip + at * size, size);
            }
        }
    });
}

/* One ascending chain for each sum. */
template <class Sum, class A, class B>
void multiply(Address sums, Address left, Address right, uint64_t m, uint64_t k, uint64_t n,
              bool clears) {
    constexpr uint64_t WIDTH = BLOCK / sizeof(A);
    const uint64_t rows = round_up(m, FRACTAL), columns = round_up(n, FRACTAL);
    const A *a = left.read<A>(rows * round_up(k, WIDTH), FRACTAL_BYTES);
    const B *b = right.read<B>(columns * round_up(k, WIDTH), FRACTAL_BYTES);
    if (!clears)
        sums.reach<Sum>(ISOTILE_ACCESS_READ, rows * columns, FRACTAL_BYTES);
    Sum *c = sums.write<Sum>(rows * columns, FRACTAL_BYTES);
    if (clears)
        memset(c, 0, rows * columns * sizeof *c);
    for (uint64_t i = 0; i < k; i++) {
        for (uint64_t first = 0; first < n; first += FRACTAL) {
            Sum y[FRACTAL];
            for (uint64_t j = 0; j < FRACTAL; j++)
                y[j] = Sum(b[(i / WIDTH * columns + first + j) * WIDTH + i % WIDTH]);
            for (uint64_t row = 0; row < m; row++) {
                Sum x = Sum(a[(i / WIDTH * rows + row) * WIDTH + i % WIDTH]);
                Sum *out = c + first * rows + row * FRACTAL;
                for (uint64_t j = 0; j < FRACTAL; j++) {
                    if constexpr (is_integer<Sum>)
                        out[j] = add(out[j], x * y[j]);
                    else
                        out[j] = __builtin_fmaf(x, y[j], out[j]);
                }
            }
        }
    }
}

struct Fix {
    uint64_t n_columns, n_rows, to_stride, pitch; /* in elements */
    asc_quant_mode cast;
    asc_relu_pre_mode relu;
    bool is_plain;
};

template <class T> inline constexpr asc_quant_mode cast_to = asc_quant_mode::NoQuant;
template <> inline constexpr asc_quant_mode cast_to<half> = asc_quant_mode::F322F16;
template <> inline constexpr asc_quant_mode cast_to<bfloat16_t> = asc_quant_mode::F322BF16;

template <class T, class Sum> void fix(const char *name, Site site, Address to, Sum *sums, Fix f) {
    const bool is_set_up = n_sum_matrices == 1;
    issue(name, site, PIPE_FIX, ISOTILE_CALL_NEEDS_950, [=] {
        demand(is_set_up, "asc_set_l0c_copy_nz_para must have set one matrix");
        demand(f.is_plain, "only a copy to rows, with no unit flag, is modelled");
        demand(f.cast == cast_to<T>, "its mode of quantisation does not give the target's type");
        const Address from = in(ISOTILE_MEMORY_L0C, sums);
        const Sum *x = from.reach<Sum>(ISOTILE_ACCESS_LOOK, 1, FRACTAL * sizeof(Sum));
        for (uint64_t first = 0; first < f.n_columns; first += FRACTAL)
            (from + first * f.pitch * sizeof(Sum)).template read<Sum>(f.n_rows * FRACTAL);
        for (uint64_t row = 0; row < f.n_rows; row++) {
            T *out =
                (to + row * f.to_stride * sizeof(T))
                    .template write<T>(f.n_columns, to.memory == ISOTILE_MEMORY_GM ? 1 : BLOCK);
            for (uint64_t j = 0; j < f.n_columns; j++) {
                Sum sum = x[(j / FRACTAL * f.pitch + row) * FRACTAL + j % FRACTAL];
                T value = T(f.relu == asc_relu_pre_mode::NONE || sum > 0 ? sum : 0);
                memcpy(out + j, &value, sizeof value);
            }
        }
    });
}

} // namespace isotile::model

inline void asc_set_gm2l1_nz_para(uint16_t n_matrices, uint16_t row_blocks, uint16_t pitch,
                                  uint16_t /* matrix_blocks */) {
    isotile::model::l1_layout = {n_matrices, row_blocks, pitch};
}

inline void asc_set_l0c_copy_nz_para(uint16_t n_matrices, uint16_t, uint32_t) {
    isotile::model::n_sum_matrices = n_matrices;
}

#define ISOTILE_LOAD_L1(name, is_transposed)                                                       \
    template <class T>                                                                             \
    void name(T *to, T *from, uint64_t stride_bytes, asc_load_l2_cache_mode, uint16_t n_rows,      \
              uint32_t n_columns, uint64_t /* matrix_bytes */, bool, ISOTILE_SITE) {               \
        using namespace isotile::model;                                                            \
        load_l1(#name, site, in(ISOTILE_MEMORY_L1, to), in(ISOTILE_MEMORY_GM, from), sizeof(T),    \
                stride_bytes, n_rows, n_columns, is_transposed);                                   \
    }
ISOTILE_LOAD_L1(asc_copy_gm2l1_nd2nz, false)
ISOTILE_LOAD_L1(asc_copy_gm2l1_dn2nz, true)
#undef ISOTILE_LOAD_L1

inline void asc_fill_l1(uint32_t *to, uint32_t value, asc_fill_value_config runs, ISOTILE_SITE) {
    using namespace isotile::model;
    issue("asc_fill_l1", site, PIPE_MTE2, ISOTILE_CALL_NEEDS_950, [=] {
        const uint64_t count = runs.blk_num * BLOCK / sizeof value;
        for (uint64_t i = 0; i < runs.repeat; i++) {
            Address run = in(ISOTILE_MEMORY_L1, to) + i * (runs.blk_num + runs.dst_gap) * BLOCK;
            for (uint32_t *out = run.write<uint32_t>(count), *end = out + count; out < end; out++)
                *out = value;
        }
    });
}

#define ISOTILE_LOAD_L0(name, memory, transposes)                                                  \
    template <class T>                                                                             \
    void name(T *to, T *from, uint16_t first_row, uint16_t first_strip, uint8_t n_rows,            \
              uint8_t n_strips, uint16_t from_pitch, uint16_t to_pitch, ISOTILE_SITE) {            \
        using namespace isotile::model;                                                            \
        load_l0(#name, site, in(memory, to), in(ISOTILE_MEMORY_L1, from), sizeof(T),               \
                {first_row, first_strip, n_rows, n_strips, from_pitch, to_pitch}, transposes);     \
    }
ISOTILE_LOAD_L0(asc_copy_l12l0a, ISOTILE_MEMORY_L0A, false)
ISOTILE_LOAD_L0(asc_copy_l12l0b, ISOTILE_MEMORY_L0B, false)
ISOTILE_LOAD_L0(asc_copy_l12l0a_transpose, ISOTILE_MEMORY_L0A, true)
ISOTILE_LOAD_L0(asc_copy_l12l0b_transpose, ISOTILE_MEMORY_L0B, true)
#undef ISOTILE_LOAD_L0

template <class Sum, class A, class B>
void asc_mmad(Sum *sums, A *left, B *right, uint16_t m, uint16_t k, uint16_t n,
              asc_unit_flag_mode unit_flag, bool /* is_no_gemv */, bool has_bias, bool clears,
              ISOTILE_SITE) {
    using namespace isotile::model;
    static_assert(sizeof(A) == sizeof(B) && sizeof(Sum) == 4, "the cube lacks these types");
    const uint64_t n_blocks = round_up(m, FRACTAL) * round_up(n, FRACTAL) / (FRACTAL * FRACTAL);
    const uint64_t cycles = n_blocks * round_up(k * sizeof(A), BLOCK) / BLOCK;
    issue(
        "asc_mmad", site, PIPE_M,
        ISOTILE_CALL_NEEDS_950 | (n_blocks >= 10 ? ISOTILE_CALL_HOLDS_PIPE : 0),
        [=] {
            demand(!has_bias && unit_flag == asc_unit_flag_mode(),
                   "a bias and a unit flag are not modelled");
            multiply<Sum, A, B>(in(ISOTILE_MEMORY_L0C, sums), in(ISOTILE_MEMORY_L0A, left),
                                in(ISOTILE_MEMORY_L0B, right), m, k, n, clears);
        },
        double(cycles));
}

template <class T, class Sum>
void asc_copy_l0c2gm(T *to, Sum *sums, uint16_t n_columns, uint16_t n_rows, uint32_t to_stride,
                     uint16_t pitch, asc_store_l2_cache_mode, asc_unit_flag_mode unit_flag,
                     asc_quant_mode cast, asc_relu_pre_mode relu, bool splits, bool gives_rows,
                     bool gives_columns, bool clips, ISOTILE_SITE) {
    using namespace isotile::model;
    bool is_plain =
        unit_flag == asc_unit_flag_mode() && !splits && gives_rows && !gives_columns && !clips;
    fix<T>("asc_copy_l0c2gm", site, in(ISOTILE_MEMORY_GM, to), sums,
           {n_columns, n_rows, to_stride, pitch, cast, relu, is_plain});
}

template <class T, class Sum>
void asc_copy_l0c2ub(T *to, Sum *sums, uint16_t n_columns, uint16_t n_rows, uint32_t to_stride,
                     uint16_t pitch, bool is_for_second_core, asc_dual_dst_mode,
                     asc_unit_flag_mode unit_flag, asc_quant_mode cast, asc_relu_pre_mode relu,
                     bool splits, bool gives_rows, bool gives_columns, bool clips, ISOTILE_SITE) {
    using namespace isotile::model;
    bool is_plain =
        unit_flag == asc_unit_flag_mode() && !splits && gives_rows && !gives_columns && !clips;
    fix<T>("asc_copy_l0c2ub", site,
           in(is_for_second_core ? ISOTILE_MEMORY_UB_OF_VECTOR1 : ISOTILE_MEMORY_UB_OF_VECTOR0, to),
           sums, {n_columns, n_rows, to_stride, pitch, cast, relu, is_plain});
}
