// What tiles.h needs of a chip, for A2 and A3.

//: HAND_OVER
// All that one pipe has been given ends before the other goes on.
#define HAND_OVER(from, to)                                                                        \
    (AscendC::SetFlag<AscendC::HardEvent::from##_##to>(7),                                         \
     AscendC::WaitFlag<AscendC::HardEvent::from##_##to>(7))

//: BARRIER
#define BARRIER(pipe) AscendC::PipeBarrier<PIPE_##pipe>()

//: Ub moved ub_read ub_write
template <class T> using Ub = AscendC::LocalTensor<T>;

template <class T> __aicore__ inline Ub<T> moved(Ub<T> tile, int64_t count) {
    return tile[count];
}

template <class T> __aicore__ inline T ub_read(Ub<T> tile, int64_t index) {
    return tile.GetValue(index);
}

template <class T> __aicore__ inline void ub_write(Ub<T> tile, int64_t index, T value) {
    tile.SetValue(index, value);
}

//: gm_read
// The scalar unit's cache would keep stale data, and write back whole lines.
template <class T> __aicore__ inline T gm_read(uint64_t address) {
    return as<T>(AscendC::ReadGmByPassDCache((__gm__ Word<T> *)address));
}

//: gm_write
template <class T> __aicore__ inline void gm_write(uint64_t address, T value) {
    AscendC::WriteGmByPassDCache((__gm__ Word<T> *)address, as<Word<T>>(value));
}

//: fill_ub
template <class T> __aicore__ inline void fill_ub(Ub<T> tile, uint32_t pattern, uint32_t count) {
    AscendC::Duplicate(tile.template ReinterpretCast<uint32_t>(), pattern, count);
}

//: copy_in
// Lengths and strides are in bytes. Each row is padded up to a whole block of 32.
template <class Part, class T>
__aicore__ inline void copy_in(Ub<T> tile, uint64_t address, uint32_t n_rows, uint32_t length,
                               uint32_t gm_stride, uint32_t ub_stride, Part padding) {
    AscendC::GlobalTensor<Part> tensor;
    tensor.SetGlobalBuffer((__gm__ Part *)address);
    AscendC::DataCopyExtParams rows(n_rows, length, gm_stride - length, (ub_stride - length) / 32,
                                    0);
    AscendC::DataCopyPadExtParams<Part> pad(true, 0, -length % 32 / sizeof(Part), padding);
    AscendC::DataCopyPad(tile.template ReinterpretCast<Part>(), tensor, rows, pad);
}

//: copy_out
template <class T>
__aicore__ inline void copy_out(Ub<T> tile, uint64_t address, uint32_t n_rows, uint32_t length,
                                uint32_t gm_stride, uint32_t ub_stride) {
    AscendC::GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer((__gm__ T *)address);
    AscendC::DataCopyExtParams rows(n_rows, length, (ub_stride - length) / 32, gm_stride - length,
                                    0);
    AscendC::DataCopyPad(tensor, tile, rows);
}

//: gm_add
// An atomic addition is a copy, here of one number.
template <class T> __aicore__ inline void gm_add(uint64_t address, T value, Ub<T> cell) {
    AscendC::PipeBarrier<PIPE_ALL>();
    cell.SetValue(0, value);
    HAND_OVER(S, MTE3);
    AscendC::SetAtomicAdd<T>();
    copy_out(cell, address, 1, sizeof(T), sizeof(T), sizeof(T));
    AscendC::SetAtomicNone();
    HAND_OVER(MTE3, S);
}
