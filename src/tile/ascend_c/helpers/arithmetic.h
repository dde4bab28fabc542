// The tile IR's arithmetic, where that of C++ differs. helpers.c explains the sections.

//: as
template <class To, class From> __aicore__ inline To as(From bits) {
    return __builtin_bit_cast(To, bits);
}

//: Word
// The unsigned integer that is as wide as T.
template <int BYTES> struct Words { using Type = uint64_t; };
template <> struct Words<1> { using Type = uint8_t; };
template <> struct Words<2> { using Type = uint16_t; };
template <> struct Words<4> { using Type = uint32_t; };
template <class T> using Word = typename Words<sizeof(T)>::Type;

//: from_bfloat16
__aicore__ inline float from_bfloat16(bfloat16_t x) {
    return as<float>(uint32_t(as<uint16_t>(x)) << 16);
}

//: to_bfloat16
__aicore__ inline bfloat16_t to_bfloat16(float x) {
    const uint32_t bits = as<uint32_t>(x);
    return as<bfloat16_t>(uint16_t(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16));
}

//: smaller
template <class T> __aicore__ inline T smaller(T a, T b) {
    return b != b || a < b ? a : b;
}

//: larger
template <class T> __aicore__ inline T larger(T a, T b) {
    return b != b || a > b ? a : b;
}

//: smaller_or_nan
__aicore__ inline float smaller_or_nan(float a, float b) {
    return a != a || a < b ? a : b;
}

//: larger_or_nan
__aicore__ inline float larger_or_nan(float a, float b) {
    return a != a || a > b ? a : b;
}

//: magnitude
template <class T> __aicore__ inline T magnitude(T x) {
    return x < 0 ? T(0 - Word<T>(x)) : x;
}
template <> __aicore__ inline float magnitude(float x) {
    return as<float>(as<uint32_t>(x) & 0x7fffffff);
}

//: quotient
// Dividing by 0 is dividing by 1.
template <class T> __aicore__ inline T quotient(T a, T b) {
    return b == 0 ? a : T(-1) < 0 && b == T(-1) ? T(0 - Word<T>(a)) : a / b;
}

//: modulo
template <class T> __aicore__ inline T modulo(T a, T b) {
    return b == 0 || (T(-1) < 0 && b == T(-1)) ? 0 : a % b;
}

//: float_modulo
// Each of these subtractions is exact.
__aicore__ inline float float_modulo(float a, float b) {
    float rest = magnitude(a), part = magnitude(b);
    if (!(rest < __builtin_inff() && part > 0))
        return as<float>(0x7fc00000u);
    while (part * 2 <= rest)
        part *= 2;
    while (rest >= magnitude(b)) {
        rest -= part <= rest ? part : 0;
        part /= 2;
    }
    return as<float>(as<uint32_t>(rest) | (as<uint32_t>(a) & 0x80000000));
}

//: shifted_left
template <class T> __aicore__ inline T shifted_left(T x, T n) {
    return n < 8 * sizeof(T) ? x << n : 0;
}

//: shifted_right
template <class T> __aicore__ inline T shifted_right(T x, T n) {
    return Word<T>(n) < 8 * sizeof(T) ? x >> n : x >> (8 * sizeof(T) - 1) >> 1;
}

//: high_product
template <class T> __aicore__ inline T high_product(T a, T b) {
    if constexpr (sizeof(T) == 4) {
        return uint64_t(a) * b >> 32;
    } else {
        const T low = 0xffffffff, middle = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32);
        return (a >> 32) * (b >> 32) + (middle >> 32) +
               (((a & low) * (b >> 32) + (middle & low)) >> 32);
    }
}

//: count_ones
template <class T> __aicore__ inline T count_ones(T x) {
    T count = 0;
    for (; x; x &= x - 1)
        count++;
    return count;
}

//: to_integer
// It saturates, and NaN gives 0.
template <class T> __aicore__ inline T to_integer(float x) {
    const T highest = T(Word<T>(-1) >> (T(-1) < 0)), lowest = ~highest;
    return x != x ? 0 : x >= float(highest) ? highest : x <= float(lowest) ? lowest : T(x);
}

//: rounded_down
__aicore__ inline float rounded_down(float x) {
    const float whole = magnitude(x) < 8388608.0f ? float(int32_t(x)) : x;
    return whole == x ? x : whole > x ? whole - 1 : whole;
}

//: rounded_up
__aicore__ inline float rounded_up(float x) {
    return -rounded_down(-x);
}

//: scan_by_doubling
// In runs of 2, 4 and so on, the right half adds the last sum of the left.
__aicore__ inline void scan_by_doubling(float *x, uint32_t count) {
    for (uint32_t half_run = 1; half_run < count; half_run *= 2)
        for (uint32_t i = 0; i < count; i++)
            if (i & half_run)
                x[i] += x[i / half_run * half_run - 1];
}

//: advance
// A loop's counter stops at its end, and never wraps.
template <class T> __aicore__ inline void advance(T &counter, T step, T end) {
    counter = T(end - counter) > step ? T(counter + step) : end;
}

//: slot
__aicore__ inline uint32_t slot(int64_t turn, int64_t count) {
    return (turn % count + count) % count;
}
