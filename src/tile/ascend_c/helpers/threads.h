// How the 950's threads reach GM.

//: gm_read
template <class T> __aicore__ inline T gm_read(uint64_t address) {
    return GM_AT((__gm__ T *)address);
}

//: gm_write
template <class T> __aicore__ inline void gm_write(uint64_t address, T value) {
    GM_AT((__gm__ T *)address) = value;
}
