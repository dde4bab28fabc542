// What tiles.h needs of a chip, for the 950.

//: UB_AT GM_AT
// isotile's headers have their own, which let the simulator see these accesses.
#ifndef UB_AT
#define UB_AT(pointer) (*(pointer))
#define GM_AT(pointer) (*(pointer))
#endif

//: HAND_OVER
// All that one pipe has been given ends before the other goes on.
#define HAND_OVER(from, to)                                                                        \
    (asc_sync_notify(PIPE_##from, PIPE_##to, event_t(7)),                                          \
     asc_sync_wait(PIPE_##from, PIPE_##to, event_t(7)))

//: BARRIER
#define BARRIER(pipe) asc_sync_pipe(PIPE_##pipe)

//: Ub moved ub_read ub_write
template <class T> using Ub = __ubuf__ T *;

template <class T> __aicore__ inline Ub<T> moved(Ub<T> tile, int64_t count) {
    return tile + count;
}

template <class T> __aicore__ inline T ub_read(Ub<T> tile, int64_t index) {
    return UB_AT(tile + index);
}

template <class T> __aicore__ inline void ub_write(Ub<T> tile, int64_t index, T value) {
    UB_AT(tile + index) = value;
}

//: gm_read
// The scalar unit's cache would keep stale data, and write back whole lines.
template <class T> __aicore__ inline T gm_read(uint64_t address) {
    return as<T>(asc_load_dev((__gm__ Word<T> *)address));
}

//: gm_write
template <class T> __aicore__ inline void gm_write(uint64_t address, T value) {
    asc_store_dev((__gm__ Word<T> *)address, as<Word<T>>(value));
}

//: fill_ub
__simd_vf__ inline void fill_words(__ubuf__ uint32_t *words, uint32_t pattern, uint32_t count) {
    const uint16_t n_trips = (count + 63) / 64;
    vector_uint32_t lanes;
    asc_duplicate_scalar(lanes, pattern);
    for (uint16_t trip = 0; trip < n_trips; trip++)
        asc_storealign(words + trip * 64, lanes, asc_update_mask_b32(count));
}

template <class T> __aicore__ inline void fill_ub(Ub<T> tile, uint32_t pattern, uint32_t count) {
    asc_vf_call<fill_words>((__ubuf__ uint32_t *)tile, pattern, count);
}

//: copy_in
// Lengths and strides are in bytes. Each row is padded up to a whole block of 32.
template <class Part, class T>
__aicore__ inline void copy_in(Ub<T> tile, uint64_t address, uint32_t n_rows, uint32_t length,
                               uint32_t gm_stride, uint32_t ub_stride, Part padding) {
    asc_set_copy_pad_val(padding);
    asc_copy_gm2ub_align((__ubuf__ Part *)tile, (__gm__ Part *)address, n_rows, length, 0,
                         -length % 32 / sizeof(Part), true,
                         asc_load_l2_cache_mode::NORMAL_FIRST_VICTIM, gm_stride, ub_stride);
}

//: copy_out
template <class T>
__aicore__ inline void copy_out(Ub<T> tile, uint64_t address, uint32_t n_rows, uint32_t length,
                                uint32_t gm_stride, uint32_t ub_stride) {
    asc_copy_ub2gm_align((__gm__ uint8_t *)address, (__ubuf__ uint8_t *)tile, n_rows, length,
                         asc_store_l2_cache_mode::NORMAL_FIRST_VICTIM, gm_stride, ub_stride);
}
