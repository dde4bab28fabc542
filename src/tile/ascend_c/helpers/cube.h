// The 950's cube core.

//: NO_UNIT_FLAG
constexpr auto NO_UNIT_FLAG = static_cast<asc_unit_flag_mode>(0);

//: in_strips
// Where an element of a matrix is, by its row-major number. Strips of WIDTH columns are PITCH rows
// apart.
template <int COLUMNS, int WIDTH, int PITCH> __aicore__ inline int32_t in_strips(int32_t number) {
    return (number % COLUMNS / WIDTH * PITCH + number / COLUMNS) * WIDTH;
}

//: load_matrix
// From GM to L1. What no copy can fetch, the scalar unit first gathers in the stage.
template <class T, int ROWS, int COLUMNS, int PITCH>
__aicore__ inline void load_matrix(__cbuf__ T *tile, uint64_t base, Axis rows, Axis columns, T fill,
                                   uint64_t stage) {
    constexpr auto CACHE = asc_load_l2_cache_mode::NORMAL_FIRST_VICTIM;
    constexpr uint32_t WIDTH = 32 / sizeof(T), N_STRIPS = (COLUMNS + WIDTH - 1) / WIDTH;
    const Box<T, ROWS, COLUMNS> box(base, rows, columns);
    const bool by_rows = box.has_runs() && (box.n_rows <= 1 || rows.stride > 0);
    const bool by_columns =
        rows.stride == sizeof(T) && columns.stride > 0 && box.columns.begin % WIDTH == 0;
    const bool pads_well =
        pattern_of(fill) == 0 || box.columns.end % WIDTH == 0; // a copy adds zeros
    asc_set_gm2l1_nz_para(1, 1, PITCH, 0);
    if (!(by_rows || by_columns) || !pads_well) {
        HAND_OVER(MTE2, S);
        for (int64_t i = 0; i < ROWS * COLUMNS; i++) {
            const bool is_inside = holds(rows, i / COLUMNS) && holds(columns, i % COLUMNS);
            gm_write<T>(stage + i * sizeof(T),
                        is_inside ? gm_read<T>(box.address(i / COLUMNS, i % COLUMNS)) : fill);
        }
        HAND_OVER(S, MTE2);
        return asc_copy_gm2l1_nd2nz(tile, (__gm__ T *)stage, COLUMNS * sizeof(T), CACHE, ROWS,
                                    COLUMNS, 0, false);
    }
    if (!box.is_full()) {
        asc_fill_l1((__cbuf__ uint32_t *)tile, pattern_of(fill),
                    {.repeat = N_STRIPS, .blk_num = ROWS, .dst_gap = PITCH - ROWS});
        BARRIER(MTE2);
    }
    if (box.is_empty())
        return;
    __cbuf__ T *const to = tile + box.columns.begin * PITCH + box.rows.begin * WIDTH;
    __gm__ T *const from = (__gm__ T *)box.address(box.rows.begin, box.columns.begin);
    if (by_rows)
        asc_copy_gm2l1_nd2nz(to, from, box.n_rows > 1 ? rows.stride : box.length(), CACHE,
                             box.n_rows, box.n_columns, 0, false);
    else
        asc_copy_gm2l1_dn2nz(to, from, columns.stride, CACHE, box.n_rows, box.n_columns, 0, false);
}

//: CAST_TO RELU_IF
template <class T> constexpr auto CAST_TO = asc_quant_mode::NoQuant;
template <> constexpr auto CAST_TO<half> = asc_quant_mode::F322F16;
template <> constexpr auto CAST_TO<bfloat16_t> = asc_quant_mode::F322BF16;
template <bool RELU>
constexpr auto RELU_IF = RELU ? asc_relu_pre_mode::NORMAL : asc_relu_pre_mode::NONE;

//: store_sums
// From L0C to GM. What no copy can put in its place, the scalar unit takes from the stage.
template <class T, int ROWS, int COLUMNS, int PITCH, bool RELU, class Sum>
__aicore__ inline void store_sums(__cc__ Sum *sums, uint64_t base, Axis rows, Axis columns,
                                  uint64_t stage) {
    constexpr auto CACHE = asc_store_l2_cache_mode::NORMAL_FIRST_VICTIM;
    const Box<T, ROWS, COLUMNS> box(base, rows, columns);
    if (box.is_empty())
        return;
    asc_set_l0c_copy_nz_para(1, 0, 0);
    if (box.has_runs() && box.columns.begin % 16 == 0 &&
        (box.n_rows == 1 || (box.has_steady_rows() && rows.stride % sizeof(T) == 0)))
        return asc_copy_l0c2gm((__gm__ T *)box.address(box.rows.begin, box.columns.begin),
                               sums + box.columns.begin * PITCH + box.rows.begin * 16,
                               box.n_columns, box.n_rows,
                               box.n_rows > 1 ? rows.stride / sizeof(T) : COLUMNS, PITCH, CACHE,
                               NO_UNIT_FLAG, CAST_TO<T>, RELU_IF<RELU>, false, true, false, false);
    asc_copy_l0c2gm((__gm__ T *)stage, sums, COLUMNS, ROWS, COLUMNS, PITCH, CACHE, NO_UNIT_FLAG,
                    CAST_TO<T>, RELU_IF<RELU>, false, true, false, false);
    HAND_OVER(FIX, S);
    for (int64_t row = box.rows.begin; row < box.rows.end; row++)
        for (int64_t column = box.columns.begin; column < box.columns.end; column++)
            gm_write<T>(box.address(row, column),
                        gm_read<T>(stage + (row * COLUMNS + column) * sizeof(T)));
    HAND_OVER(S, FIX);
}

//: sums_to_ub
template <bool RELU, class T, class Sum>
__aicore__ inline void sums_to_ub(__ubuf__ T *tile, __cc__ Sum *sums, uint16_t n_rows,
                                  uint16_t n_columns, uint32_t ub_pitch, uint16_t pitch,
                                  bool vector_core) {
    asc_set_l0c_copy_nz_para(1, 0, 0);
    asc_copy_l0c2ub(tile, sums, n_columns, n_rows, ub_pitch, pitch, vector_core,
                    asc_dual_dst_mode::DUAL_DST_DISABLE, NO_UNIT_FLAG, CAST_TO<T>, RELU_IF<RELU>,
                    false, true, false, false);
}

//: fill_sums
// For M: the product of a column of the value and a row of ones. The constants have the identity,
// and then a fractal for each of these two.
template <int ROWS, int COLUMNS>
__aicore__ inline void fill_sums(__cc__ float *sums, float value, __cbuf__ float *constants,
                                 __ca__ float *left, __cb__ float *right) {
    constexpr int N_DOWN = (ROWS + 15) / 16;
    __cbuf__ float *const values = constants + 256, *const ones = constants + 384;
    HAND_OVER(M, MTE2);
    asc_fill_l1((__cbuf__ uint32_t *)values, as<uint32_t>(value),
                {.repeat = 1, .blk_num = 16, .dst_gap = 0});
    asc_fill_l1((__cbuf__ uint32_t *)ones, as<uint32_t>(1.0f),
                {.repeat = 1, .blk_num = 16, .dst_gap = 0});
    HAND_OVER(MTE2, MTE1);
    BARRIER(MTE1);
    for (int i = 0; i < N_DOWN; i++)
        asc_copy_l12l0a(left + i * 128, values, 0, 0, 1, 1, 1, 1);
    asc_copy_l12l0b(right, ones, 0, 0, 1, 1, 1, 1);
    HAND_OVER(MTE1, M);
    for (int column = 0; column < COLUMNS; column += 16)
        asc_mmad(sums + column * N_DOWN * 16, left, right, ROWS, 1, 16, NO_UNIT_FLAG, true, false,
                 true);
    HAND_OVER(M, MTE1);
    BARRIER(M);
}

//: make_identity
__aicore__ inline void make_identity(__cbuf__ float *constants, uint64_t stage) {
    for (uint64_t i = 0; i < 16 * 16; i++)
        gm_write<float>(stage + i * sizeof(float), i / 16 == i % 16 ? 1.0f : 0.0f);
    asc_sync();
    asc_set_gm2l1_nz_para(1, 1, 16, 0);
    asc_copy_gm2l1_nd2nz(constants, (__gm__ float *)stage, 16 * sizeof(float),
                         asc_load_l2_cache_mode::NORMAL_FIRST_VICTIM, 16, 16, 0, false);
    asc_sync();
}

//: copy_to_sums
// For MTE1: from L1 to L0C, as products with the identity, 16 columns at a time. That is exact, but
// -0 becomes +0, and an infinity or a NaN makes the other 15 of its row NaN.
// `left` has room for N_EACH columns.
template <int ROWS, int COLUMNS, int PITCH, int N_EACH>
__aicore__ inline void copy_to_sums(__cc__ float *sums, __cbuf__ float *tile,
                                    __cbuf__ float *constants, __ca__ float *left,
                                    __cb__ float *right) {
    constexpr int N_DOWN = (ROWS + 15) / 16, DEPTH = COLUMNS < 16 ? COLUMNS : 16;
    HAND_OVER(MTE1, M);
    HAND_OVER(M, MTE1);
    asc_copy_l12l0b(right, constants, 0, 0, 1, 2, 1, 1);
    for (int first = 0; first < COLUMNS; first += N_EACH) {
        asc_copy_l12l0a(left, tile + first * PITCH, 0, 0, N_DOWN, N_EACH / 8, PITCH / 16, N_DOWN);
        HAND_OVER(MTE1, M);
        for (int column = 0; column < N_EACH; column += 16)
            asc_mmad(sums + (first + column) * N_DOWN * 16, left + column * N_DOWN * 16, right,
                     ROWS, DEPTH, 16, NO_UNIT_FLAG, true, false, true);
        HAND_OVER(M, MTE1);
    }
}
