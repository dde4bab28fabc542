/* The 950's vector functions, and its registers as 64 lanes of 32 bits. A 16-bit float is in the
 * low half of a lane. A whole function is one instruction of V.
 *
 * A load fetches a whole register, whatever lies there. So it is checked only when the next call
 * that has a mask tells how many of its lanes count. */
#pragma once

#include "core.h"

#define __simd_vf__

namespace isotile::model {

constexpr uint32_t LANES = 64;

template <class T> struct Register {
    uint32_t lanes[LANES];

    T operator[](uint32_t i) const {
        T value;
        memcpy(static_cast<void *>(&value), lanes + i, sizeof value);
        return value;
    }
    void set(uint32_t i, T value) {
        lanes[i] = 0;
        memcpy(lanes + i, &value, sizeof value);
    }
};

struct Mask {
    uint64_t bits;

    bool operator[](uint32_t i) const {
        return bits >> i & 1;
    }
};

inline thread_local struct UncheckedLoads {
    struct {
        Address at;
        uint64_t size;
    } loads[LANES];
    uint32_t count;
} unchecked;

/* Returns the number of lanes up to the last that is on. */
inline uint32_t settle(Mask mask) {
    uint32_t n = mask.bits ? LANES - __builtin_clzll(mask.bits) : 0;
    for (uint32_t i = 0; i < unchecked.count; i++)
        unchecked.loads[i].at.read(n * unchecked.loads[i].size);
    unchecked.count = 0;
    return n;
}

template <class T> void load(Register<T> &to, const T *from) {
    const Address at = in(ISOTILE_MEMORY_UB, from);
    const T *x = at.reach<T>(ISOTILE_ACCESS_LOOK, LANES, BLOCK);
    demand(unchecked.count < LANES, "there are not so many registers");
    unchecked.loads[unchecked.count++] = {at, sizeof(T)};
    for (uint32_t i = 0; i < LANES; i++)
        to.set(i, x[i]);
}

inline void store(const void *to, const uint32_t *lanes, uint64_t size, Mask mask) {
    const uint32_t n = settle(mask);
    demand((mask.bits & (mask.bits + 1)) == 0, "only a store of the first lanes is modelled");
    char *out = in(ISOTILE_MEMORY_UB, to).write(n * size);
    for (uint32_t i = 0; i < n; i++)
        memcpy(out + i * size, lanes + i, size);
}

/* Lanes that are off become zero. */
template <class T, class Function> void map(Register<T> &to, Mask mask, Function function) {
    const uint32_t n = settle(mask);
    for (uint32_t i = 0; i < n; i++)
        to.set(i, mask[i] ? T(function(i)) : T());
    memset(to.lanes + n, 0, (LANES - n) * sizeof *to.lanes);
}

template <class Function> void test(Mask &to, Mask mask, Function function) {
    uint64_t bits = 0;
    for (uint32_t i = 0, n = settle(mask); i < n; i++)
        bits |= uint64_t(function(i)) << i;
    to = {bits & mask.bits};
}

inline thread_local Site function_site;

template <auto FUNCTION, class... Arguments> void call_function(Arguments... arguments) {
    issue("asc_vf_call", function_site, PIPE_V, ISOTILE_CALL_NEEDS_950, [=] {
        unchecked.count = 0;
        FUNCTION(arguments...);
        settle({~uint64_t(0)});
    });
}

struct Threads {
    uint32_t x;
    constexpr explicit Threads(uint32_t count = 0) noexcept : x(count) {
    }
};

inline thread_local Threads this_thread, all_threads;

/* The threads run one after the other. */
template <auto FUNCTION, class... Arguments>
void call_function(Threads threads, Arguments... arguments) {
    issue("asc_vf_call", function_site, PIPE_V, ISOTILE_CALL_NEEDS_950 | ISOTILE_CALL_HAS_THREADS,
          [=] {
              all_threads = threads;
              for (this_thread.x = 0; this_thread.x < threads.x; this_thread.x++)
                  FUNCTION(arguments...);
          });
}

} // namespace isotile::model

#define asc_vf_call                                                                                \
    isotile::model::function_site = isotile::model::Site::here(), isotile::model::call_function

using vector_bool = isotile::model::Mask;
using vector_float = isotile::model::Register<float>;
using vector_int32_t = isotile::model::Register<int32_t>;
using vector_uint32_t = isotile::model::Register<uint32_t>;
using vector_f16 = isotile::model::Register<half>;
using vector_bf16 = isotile::model::Register<bfloat16_t>;

#define ISOTILE_REGISTER isotile::model::Register<T>

enum asc_mask_pattern {
    PAT_ALL
};

inline vector_bool asc_create_mask_b32(asc_mask_pattern) {
    return {~uint64_t(0)};
}

/* Turns on as many lanes as are left, and takes those from the count. */
inline vector_bool asc_update_mask_b32(uint32_t &n_left) {
    const uint32_t n = n_left < isotile::model::LANES ? n_left : isotile::model::LANES;
    n_left -= n;
    return {n ? ~uint64_t(0) >> (isotile::model::LANES - n) : 0};
}

template <class T> void asc_loadalign(ISOTILE_REGISTER &to, T *from) {
    static_assert(sizeof(T) == 4, "only lanes of 32 bits are modelled");
    isotile::model::load(to, from);
}

template <class T> void asc_loadalign_unpack(ISOTILE_REGISTER &to, T *from, int32_t offset) {
    static_assert(sizeof(T) == 2, "it widens 16 bits");
    isotile::model::load(to, from + offset);
}

template <class T> void asc_duplicate_scalar(ISOTILE_REGISTER &to, T value) {
    for (uint32_t i = 0; i < isotile::model::LANES; i++)
        to.set(i, value);
}

template <class T> void asc_loadalign_brc_elem(ISOTILE_REGISTER &to, T *from, int32_t offset) {
    asc_duplicate_scalar(
        to, *isotile::model::in(ISOTILE_MEMORY_UB, from + offset).template read<T>(1, sizeof(T)));
}

inline void asc_arange(vector_int32_t &to, int32_t first) {
    for (uint32_t i = 0; i < isotile::model::LANES; i++)
        to.lanes[i] = uint32_t(first) + i;
}

template <class T> void asc_storealign(T *to, const ISOTILE_REGISTER &from, vector_bool mask) {
    static_assert(sizeof(T) == 4, "only lanes of 32 bits are modelled");
    isotile::model::store(to, from.lanes, sizeof(T), mask);
}

/* Stores the low half of each lane. */
inline void asc_storealign_pack(uint32_t *to, const vector_uint32_t &from, int32_t offset,
                                vector_bool mask) {
    uint32_t lanes[isotile::model::LANES];
    memcpy(lanes, &from, sizeof lanes);
    isotile::model::store(to + offset, lanes, sizeof(uint16_t), mask);
}

template <class T> void asc_storealign_1st(T *to, const ISOTILE_REGISTER &from) {
    *isotile::model::in(ISOTILE_MEMORY_UB, to).template write<T>(1, sizeof(T)) = from[0];
}

#define ISOTILE_BINARY(name, lane)                                                                 \
    template <class T>                                                                             \
    void name(ISOTILE_REGISTER &to, const ISOTILE_REGISTER &a, const ISOTILE_REGISTER &b,          \
              vector_bool mask) {                                                                  \
        isotile::model::map(to, mask, [&](uint32_t i) { return (lane); });                         \
    }
ISOTILE_BINARY(asc_add, isotile::model::add(a[i], b[i]))
ISOTILE_BINARY(asc_sub, isotile::model::sub(a[i], b[i]))
ISOTILE_BINARY(asc_mul, isotile::model::mul(a[i], b[i]))
ISOTILE_BINARY(asc_div, isotile::model::div(a[i], b[i]))
ISOTILE_BINARY(asc_max, isotile::model::max(a[i], b[i]))
ISOTILE_BINARY(asc_min, isotile::model::min(a[i], b[i]))
ISOTILE_BINARY(asc_and, a[i] & b[i])
ISOTILE_BINARY(asc_or, a[i] | b[i])
ISOTILE_BINARY(asc_xor, a[i] ^ b[i])
#undef ISOTILE_BINARY

#define ISOTILE_TEST(name, Operand, lane)                                                          \
    inline void name(vector_bool &to, const Operand &a, const Operand &b, vector_bool mask) {      \
        isotile::model::test(to, mask, [&](uint32_t i) { return (lane); });                        \
    }
#define ISOTILE_COMPARISON(name, lane)                                                             \
    ISOTILE_TEST(name, vector_float, lane) ISOTILE_TEST(name, vector_int32_t, lane)
ISOTILE_COMPARISON(asc_eq, a[i] == b[i])
ISOTILE_COMPARISON(asc_ne, a[i] != b[i])
ISOTILE_COMPARISON(asc_lt, a[i] < b[i])
ISOTILE_COMPARISON(asc_le, a[i] <= b[i])
ISOTILE_TEST(asc_and, vector_bool, a[i] && b[i])
ISOTILE_TEST(asc_or, vector_bool, a[i] || b[i])
ISOTILE_TEST(asc_xor, vector_bool, a[i] != b[i])
#undef ISOTILE_COMPARISON
#undef ISOTILE_TEST

#define ISOTILE_UNARY(name, lane)                                                                  \
    inline void name(vector_float &to, const vector_float &a, vector_bool mask) {                  \
        isotile::model::map(to, mask, [&](uint32_t i) { return (lane); });                         \
    }
ISOTILE_UNARY(asc_abs, __builtin_fabsf(a[i]))
ISOTILE_UNARY(asc_neg, -a[i])
ISOTILE_UNARY(asc_sqrt, __builtin_sqrtf(a[i]))
ISOTILE_UNARY(asc_exp, isotile_float_function("exp", a[i], 0))
ISOTILE_UNARY(asc_ln, isotile_float_function("log", a[i], 0))
#undef ISOTILE_UNARY

template <class T>
void asc_select(ISOTILE_REGISTER &to, const ISOTILE_REGISTER &a, const ISOTILE_REGISTER &b,
                vector_bool picks_a) {
    for (uint32_t i = 0; i < isotile::model::LANES; i++)
        to.lanes[i] = picks_a[i] ? a.lanes[i] : b.lanes[i];
}

/* The result is in the first lane. */
#define ISOTILE_REDUCTION(name, function)                                                          \
    template <class T>                                                                             \
    void name(ISOTILE_REGISTER &to, const ISOTILE_REGISTER &from, vector_bool mask) {              \
        T on[isotile::model::LANES] = {};                                                          \
        uint32_t count = 0;                                                                        \
        for (uint32_t i = 0, n = isotile::model::settle(mask); i < n; i++)                         \
            if (mask[i])                                                                           \
                on[count++] = from[i];                                                             \
        to = {};                                                                                   \
        to.set(0, isotile::model::reduce(isotile::model::function<T>, on, count, 1));              \
    }
ISOTILE_REDUCTION(asc_reduce_sum, add)
ISOTILE_REDUCTION(asc_reduce_max, max)
ISOTILE_REDUCTION(asc_reduce_min, min)
#undef ISOTILE_REDUCTION

/* Only these settings of a conversion are modelled. */
enum asc_conversion_setting {
    ROUND_R,
    RS_DISABLE,
    PART_EVEN,
    MODE_ZEROING
};

template <class T, class From, class... Settings>
void vcvt(ISOTILE_REGISTER &to, const isotile::model::Register<From> &from, vector_bool mask,
          Settings...) {
    static_assert(!isotile::model::is_integer<T>, "only conversions to floats are modelled");
    isotile::model::map(to, mask, [&](uint32_t i) { return float(from[i]); });
}

#undef ISOTILE_REGISTER
