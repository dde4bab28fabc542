// Boxes between GM and UB, for all chips.

//: Axis holds
// One axis of a block in GM: its stride in bytes, and the stretch of it that is accessed.
struct Axis {
    int64_t stride, begin, end;
};

__aicore__ inline bool holds(Axis axis, int64_t index) {
    return axis.begin <= index && index < axis.end;
}

//: Box
// That part of a tile of ROWS x COLUMNS elements which is accessed.
template <class T, int ROWS, int COLUMNS> struct Box {
    Axis rows, columns;
    uint64_t base;
    int64_t n_rows, n_columns;

    __aicore__ Box(uint64_t address, Axis down, Axis across)
        : rows(clipped(down, ROWS)), columns(clipped(across, COLUMNS)), base(address),
          n_rows(rows.end - rows.begin), n_columns(columns.end - columns.begin) {
    }
    __aicore__ static Axis clipped(Axis axis, int64_t extent) {
        const int64_t begin = smaller(larger<int64_t>(axis.begin, 0), extent);
        return {axis.stride, begin, smaller(larger(axis.end, begin), extent)};
    }
    __aicore__ uint64_t address(uint64_t row, uint64_t column) const {
        return base + row * rows.stride + column * columns.stride;
    }
    __aicore__ bool is_empty() const {
        return n_rows == 0 || n_columns == 0;
    }
    __aicore__ bool is_full() const {
        return n_rows == ROWS && n_columns == COLUMNS;
    }
    // Whether each row is one run, which begins at a block of 32 bytes in the tile.
    __aicore__ bool has_runs() const {
        return (n_columns <= 1 || columns.stride == sizeof(T)) &&
               columns.begin * sizeof(T) % 32 == 0;
    }
    __aicore__ uint32_t length() const {
        return n_columns * sizeof(T);
    }
    // Whether one copy can take all those runs.
    __aicore__ bool has_steady_rows() const {
        return ROWS > 1 && n_rows < 4096 && rows.stride >= length() && rows.stride <= INT32_MAX;
    }
};

//: pattern_of
// 32 bits that repeat the value, or of a wider one its low half.
template <class T> __aicore__ inline uint32_t pattern_of(T value) {
    return uint32_t(as<Word<T>>(value)) * (sizeof(T) == 1   ? 0x01010101
                                           : sizeof(T) == 2 ? 0x10001
                                                            : 1);
}

//: index_in
// Where an element is in a tile with the strides PITCH and STEP, counted from its lowest address.
template <int ROWS, int COLUMNS, int PITCH, int STEP>
__aicore__ inline int64_t index_in(int64_t row, int64_t column) {
    return (PITCH < 0 ? row - (ROWS - 1) : row) * PITCH +
           (STEP < 0 ? column - (COLUMNS - 1) : column) * STEP;
}

//: load_elements
// The slow way: the scalar unit stands in for MTE2.
template <class T, int ROWS, int COLUMNS, int PITCH, int STEP>
__aicore__ inline void load_elements(Ub<T> tile, uint64_t base, Axis rows, Axis columns, T fill) {
    const Box<T, ROWS, COLUMNS> box(base, rows, columns);
    HAND_OVER(MTE2, S);
    for (int64_t row = 0; row < ROWS; row++) {
        for (int64_t column = 0; column < COLUMNS; column++) {
            const bool is_inside = holds(rows, row) && holds(columns, column);
            ub_write<T>(tile, index_in<ROWS, COLUMNS, PITCH, STEP>(row, column),
                        is_inside ? gm_read<T>(box.address(row, column)) : fill);
        }
    }
    HAND_OVER(S, MTE2);
}

//: load_tile
// At a ragged edge, V first fills the tile.
template <class T, int ROWS, int COLUMNS, int PITCH>
__aicore__ inline void load_tile(Ub<T> tile, uint64_t base, Axis rows, Axis columns, T fill) {
    using Part = typename Words<(sizeof(T) < 4 ? sizeof(T) : 4)>::Type;
    constexpr uint32_t ROW_BYTES = (COLUMNS * sizeof(T) + 31) / 32 * 32;
    constexpr int N_PIECES = PITCH == COLUMNS ? 1 : ROWS;
    const Box<T, ROWS, COLUMNS> box(base, rows, columns);
    const uint32_t pattern = pattern_of(fill);
    const bool has_pattern = sizeof(T) < 8 || uint64_t(as<Word<T>>(fill)) >> 32 == pattern;
    if (!box.has_runs() || !(box.is_full() || has_pattern))
        return load_elements<T, ROWS, COLUMNS, PITCH, 1>(tile, base, rows, columns, fill);
    if (!box.is_full()) {
        HAND_OVER(MTE2, V);
        for (int piece = 0; piece < N_PIECES; piece++)
            fill_ub<T>(moved<T>(tile, piece * PITCH), pattern, ROWS / N_PIECES * ROW_BYTES / 4);
        HAND_OVER(V, MTE2);
    }
    const bool is_one_copy = PITCH >= COLUMNS && box.has_steady_rows();
    const int64_t n_each = is_one_copy ? box.n_rows : 1;
    for (int64_t row = box.rows.begin; row < box.rows.end && !box.is_empty(); row += n_each)
        copy_in<Part, T>(moved<T>(tile, row * PITCH + box.columns.begin),
                         box.address(row, box.columns.begin), n_each, box.length(),
                         is_one_copy ? rows.stride : box.length(),
                         is_one_copy ? PITCH * sizeof(T) : ROW_BYTES, Part(pattern));
}

//: store_elements
// The slow way: the scalar unit stands in for MTE3.
template <class T, int ROWS, int COLUMNS, int PITCH, int STEP>
__aicore__ inline void store_elements(Ub<T> tile, uint64_t base, Axis rows, Axis columns) {
    const Box<T, ROWS, COLUMNS> box(base, rows, columns);
    HAND_OVER(MTE3, S);
    for (int64_t row = box.rows.begin; row < box.rows.end; row++)
        for (int64_t column = box.columns.begin; column < box.columns.end; column++)
            gm_write<T>(box.address(row, column),
                        ub_read<T>(tile, index_in<ROWS, COLUMNS, PITCH, STEP>(row, column)));
    HAND_OVER(S, MTE3);
}

//: store_tile
template <class T, int ROWS, int COLUMNS, int PITCH>
__aicore__ inline void store_tile(Ub<T> tile, uint64_t base, Axis rows, Axis columns) {
    constexpr uint32_t ROW_BYTES = (COLUMNS * sizeof(T) + 31) / 32 * 32;
    const Box<T, ROWS, COLUMNS> box(base, rows, columns);
    if (!box.has_runs())
        return store_elements<T, ROWS, COLUMNS, PITCH, 1>(tile, base, rows, columns);
    const bool is_one_copy = PITCH >= COLUMNS && box.has_steady_rows();
    const int64_t n_each = is_one_copy ? box.n_rows : 1;
    for (int64_t row = box.rows.begin; row < box.rows.end && !box.is_empty(); row += n_each) {
        if (row > box.rows.begin) // the rows may overlap in GM, and then the last one counts
            BARRIER(MTE3);
        copy_out<T>(moved<T>(tile, row * PITCH + box.columns.begin),
                    box.address(row, box.columns.begin), n_each, box.length(),
                    is_one_copy ? rows.stride : box.length(),
                    is_one_copy ? PITCH * sizeof(T) : ROW_BYTES);
    }
}
