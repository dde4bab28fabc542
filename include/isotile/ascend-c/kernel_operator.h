/* isotile's stand-in for the calls of a vector core of A2 and A3. See model/core.h. */
#pragma once

#include "model/core.h"

namespace AscendC {

namespace model = isotile::model;

inline int64_t GetBlockIdx() {
    return model::self->block;
}

/* ---- Order ---- */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is an enumerator */
#define ISOTILE_EVENT(from, to) from##_##to = PIPE_##from * 16 + PIPE_##to
enum class HardEvent {
    ISOTILE_EVENT(S, V),
    ISOTILE_EVENT(S, MTE2),
    ISOTILE_EVENT(S, MTE3),
    ISOTILE_EVENT(V, S),
    ISOTILE_EVENT(V, MTE2),
    ISOTILE_EVENT(V, MTE3),
    ISOTILE_EVENT(MTE2, S),
    ISOTILE_EVENT(MTE2, V),
    ISOTILE_EVENT(MTE2, MTE3),
    ISOTILE_EVENT(MTE3, S),
    ISOTILE_EVENT(MTE3, V),
    ISOTILE_EVENT(MTE3, MTE2)
};
#undef ISOTILE_EVENT

template <HardEvent EVENT> void SetFlag(int32_t id, ISOTILE_SITE) {
    model::order("SetFlag", site, ISOTILE_CALL_SET, pipe_t(int(EVENT) / 16), int(EVENT) % 16, id);
}

template <HardEvent EVENT> void WaitFlag(int32_t id, ISOTILE_SITE) {
    model::order("WaitFlag", site, ISOTILE_CALL_WAIT, pipe_t(int(EVENT) % 16), int(EVENT) / 16, id);
}

template <pipe_t PIPE> void PipeBarrier(ISOTILE_SITE) {
    model::order("PipeBarrier", site, ISOTILE_CALL_BARRIER, PIPE);
}

/* ---- Tensors ---- */

template <class T> struct LocalTensor {
    model::Address address;

    LocalTensor operator[](uint32_t index) const {
        return {address + index * sizeof(T)};
    }
    template <class Other> LocalTensor<Other> ReinterpretCast() const {
        return {address};
    }
    T GetValue(uint32_t index, ISOTILE_SITE) const {
        return model::get<T>("GetValue", site, address + index * sizeof(T));
    }
    void SetValue(uint32_t index, T value, ISOTILE_SITE) const {
        model::put("SetValue", site, address + index * sizeof(T), value);
    }
};

template <class T> struct GlobalTensor {
    model::Address address;

    void SetGlobalBuffer(T *pointer) {
        address = model::in(ISOTILE_MEMORY_GM, pointer);
    }
};

enum class TPosition {
    VECCALC
};

template <TPosition> struct TBuf {
    uint64_t first_byte;

    template <class T>
    LocalTensor<T> GetWithOffset(uint32_t /* count */, uint32_t offset_bytes) const {
        return {{ISOTILE_MEMORY_UB, first_byte + offset_bytes}};
    }
};

struct TPipe {
    uint64_t n_used = 0;

    template <TPosition POSITION> void InitBuffer(TBuf<POSITION> &buffer, uint32_t n_bytes) {
        buffer.first_byte = n_used;
        n_used += model::round_up(n_bytes, model::BLOCK);
    }
};

template <class T> T ReadGmByPassDCache(T *pointer, ISOTILE_SITE) {
    return model::get<T>("ReadGmByPassDCache", site, model::in(ISOTILE_MEMORY_GM, pointer));
}

template <class T> void WriteGmByPassDCache(T *pointer, T value, ISOTILE_SITE) {
    model::put("WriteGmByPassDCache", site, model::in(ISOTILE_MEMORY_GM, pointer), value);
}

/* ---- Copies ---- */

/* The strides are gaps: in GM of bytes, and in UB of 32-byte blocks. */
struct DataCopyExtParams {
    uint16_t blockCount;
    uint32_t blockLen, srcStride, dstStride, rsv;

    DataCopyExtParams(uint16_t count, uint32_t n_bytes, uint32_t from_gap, uint32_t to_gap,
                      uint32_t reserved)
        : blockCount(count), blockLen(n_bytes), srcStride(from_gap), dstStride(to_gap),
          rsv(reserved) {
    }
};

template <class T> struct DataCopyPadExtParams {
    bool isPad;
    uint8_t leftPadding, rightPadding;
    T paddingValue;

    DataCopyPadExtParams(bool pads, uint8_t n_left, uint8_t n_right, T value)
        : isPad(pads), leftPadding(n_left), rightPadding(n_right), paddingValue(value) {
    }
};

template <class T>
void DataCopyPad(LocalTensor<T> to, GlobalTensor<T> from, DataCopyExtParams rows,
                 DataCopyPadExtParams<T> pad, ISOTILE_SITE) {
    model::issue("DataCopyPad", site, PIPE_MTE2, 0, [=] {
        uint64_t n_bytes = rows.blockLen, n_padded = n_bytes + pad.rightPadding * sizeof(T);
        model::demand(pad.leftPadding == 0, "padding on the left is not modelled");
        model::load_rows(to.address, from.address,
                         {rows.blockCount, n_bytes, n_bytes + rows.srcStride,
                          model::round_up(n_padded, model::BLOCK) + rows.dstStride * model::BLOCK},
                         pad.isPad ? pad.rightPadding : 0, pad.paddingValue);
    });
}

inline thread_local bool copies_accumulate;

template <class T> void SetAtomicAdd() {
    copies_accumulate = true;
}

inline void SetAtomicNone() {
    copies_accumulate = false;
}

template <class T>
void DataCopyPad(GlobalTensor<T> to, LocalTensor<T> from, DataCopyExtParams params, ISOTILE_SITE) {
    const uint64_t n_bytes = params.blockLen, count = n_bytes / sizeof(T);
    const model::Rows rows = {params.blockCount, n_bytes,
                              model::round_up(n_bytes, model::BLOCK) +
                                  params.srcStride * model::BLOCK,
                              n_bytes + params.dstStride};
    const bool accumulates = copies_accumulate;
    model::issue("DataCopyPad", site, PIPE_MTE3, 0, [=] {
        if (!accumulates)
            return model::copy_rows(to.address, from.address, rows);
        for (uint64_t i = 0; i < rows.count; i++) {
            const T *terms = (from.address + i * rows.from_stride).template read<T>(count);
            T *sums = (to.address + i * rows.to_stride)
                          .template reach<T>(ISOTILE_ACCESS_ACCUMULATE, count, sizeof(T));
            for (uint64_t j = 0; j < count; j++)
                sums[j] = model::add(sums[j], terms[j]);
        }
    });
}

template <class T>
void DataCopy(LocalTensor<T> to, LocalTensor<T> from, uint32_t count, ISOTILE_SITE) {
    model::issue("DataCopy", site, PIPE_V, 0, [=] {
        model::demand(count * sizeof(T) % model::BLOCK == 0, "it copies whole 32-byte blocks");
        model::copy_rows(to.address, from.address, {1, count * sizeof(T), 0, 0});
    });
}

/* ---- The vector unit ---- */

/* Element i of the result is function(a[i], b[i], i). */
template <class T, class From, class Function>
void map(const char *name, model::Site site, LocalTensor<T> to, const LocalTensor<From> *left,
         const LocalTensor<From> *right, int32_t count, Function function) {
    const model::Address none = {}, a = left ? left->address : none,
                         b = right ? right->address : none;
    model::issue(name, site, PIPE_V, 0, [=] {
        const From *x = a.memory ? a.read<From>(count) : nullptr;
        const From *y = b.memory ? b.read<From>(count) : nullptr;
        T *out = to.address.template write<T>(count);
        for (int32_t i = 0; i < count; i++)
            out[i] = function(x ? x[i] : From(), y ? y[i] : From(), i);
    });
}

#define ISOTILE_BINARY(Name, function)                                                             \
    template <class T>                                                                             \
    void Name(LocalTensor<T> to, LocalTensor<T> a, LocalTensor<T> b, int32_t count,                \
              ISOTILE_SITE) {                                                                      \
        map(#Name, site, to, &a, &b, count, [](T x, T y, int32_t) { return T(function); });        \
    }
ISOTILE_BINARY(Add, model::add(x, y))
ISOTILE_BINARY(Sub, model::sub(x, y))
ISOTILE_BINARY(Mul, model::mul(x, y))
ISOTILE_BINARY(Div, model::div(x, y))
ISOTILE_BINARY(Max, model::max(x, y))
ISOTILE_BINARY(Min, model::min(x, y))
#undef ISOTILE_BINARY

#define ISOTILE_WITH_SCALAR(Name, function)                                                        \
    template <class T>                                                                             \
    void Name(LocalTensor<T> to, LocalTensor<T> a, T y, int32_t count, ISOTILE_SITE) {             \
        map<T, T>(#Name, site, to, &a, nullptr, count,                                             \
                  [y](T x, T, int32_t) { return model::function(x, y); });                         \
    }
ISOTILE_WITH_SCALAR(Adds, add)
ISOTILE_WITH_SCALAR(Muls, mul)
ISOTILE_WITH_SCALAR(Maxs, max)
ISOTILE_WITH_SCALAR(Mins, min)
#undef ISOTILE_WITH_SCALAR

#define ISOTILE_UNARY(Name, function)                                                              \
    template <class T>                                                                             \
    void Name(LocalTensor<T> to, LocalTensor<T> a, int32_t count, ISOTILE_SITE) {                  \
        map<T, T>(#Name, site, to, &a, nullptr, count,                                             \
                  [](T x, T, int32_t) { return T(function); });                                    \
    }
ISOTILE_UNARY(Abs, __builtin_fabsf(x))
ISOTILE_UNARY(Sqrt, __builtin_sqrtf(x))
ISOTILE_UNARY(Exp, isotile_float_function("exp", x, 0))
ISOTILE_UNARY(Ln, isotile_float_function("log", x, 0))
ISOTILE_UNARY(Rsqrt, isotile_float_function("rsqrt", x, 0))
#undef ISOTILE_UNARY

/* These and the reductions may spoil as much of `scratch` as their source is long. */
#define ISOTILE_WITH_SCRATCH(Name, function)                                                       \
    template <class T>                                                                             \
    void Name(LocalTensor<T> to, LocalTensor<T> a, LocalTensor<uint8_t> scratch, int32_t count,    \
              ISOTILE_SITE) {                                                                      \
        map<T, T>(#Name, site, to, &a, nullptr, count, [=](T x, T, int32_t i) {                    \
            if (i == 0)                                                                            \
                memset(scratch.address.write<T>(count), -1, count * sizeof(T));                    \
            return T(isotile_float_function(function, x, 0));                                      \
        });                                                                                        \
    }
ISOTILE_WITH_SCRATCH(Sin, "sin")
ISOTILE_WITH_SCRATCH(Cos, "cos")
#undef ISOTILE_WITH_SCRATCH

template <class T> void Duplicate(LocalTensor<T> to, T value, int32_t count, ISOTILE_SITE) {
    map<T, T>("Duplicate", site, to, nullptr, nullptr, count, [=](T, T, int32_t) { return value; });
}

template <class T> void CreateVecIndex(LocalTensor<T> to, T first, int32_t count, ISOTILE_SITE) {
    map<T, T>("CreateVecIndex", site, to, nullptr, nullptr, count,
              [=](T, T, int32_t i) { return model::add(first, T(i)); });
}

enum class RoundMode {
    CAST_NONE,
    CAST_RINT
};

template <class T, class From>
void Cast(LocalTensor<T> to, LocalTensor<From> from, RoundMode, int32_t count, ISOTILE_SITE) {
    static_assert(!model::is_integer<T>, "only casts to floats are modelled");
    map<T, From>("Cast", site, to, &from, nullptr, count,
                 [](From x, From, int32_t) { return T(float(x)); });
}

namespace Pattern::Reduce {
struct AR { /* along the rows of a matrix */
    static constexpr int AXIS = 1;
};
struct RA {
    static constexpr int AXIS = 0;
};
} // namespace Pattern::Reduce

template <class T>
void reduce(const char *name, model::Site site, T (*combine)(T, T), int axis, LocalTensor<T> to,
            LocalTensor<T> from, LocalTensor<uint8_t> scratch, const uint32_t *shape) {
    const uint64_t n_rows = shape[0], n_columns = shape[1], count = n_rows * n_columns;
    model::issue(name, site, PIPE_V, 0, [=] {
        model::demand(n_columns * sizeof(T) % model::BLOCK == 0,
                      "its rows are whole 32-byte blocks");
        const T *x = from.address.template read<T>(count);
        memset(scratch.address.write<T>(count), -1, count * sizeof(T));
        T *out = to.address.template write<T>(axis ? n_rows : n_columns);
        for (uint64_t i = 0; i < (axis ? n_rows : n_columns); i++)
            out[i] = axis ? model::reduce(combine, x + i * n_columns, n_columns, 1)
                          : model::reduce(combine, x + i, n_rows, n_columns);
    });
}

#define ISOTILE_REDUCTION(Name, function)                                                          \
    template <class T, class Pattern>                                                              \
    void Name(LocalTensor<T> to, LocalTensor<T> from, LocalTensor<uint8_t> scratch,                \
              const uint32_t *shape, bool /* has_padded_rows */, ISOTILE_SITE) {                   \
        reduce(#Name, site, model::function<T>, Pattern::AXIS, to, from, scratch, shape);          \
    }
ISOTILE_REDUCTION(ReduceSum, add)
ISOTILE_REDUCTION(ReduceMax, max)
ISOTILE_REDUCTION(ReduceMin, min)
#undef ISOTILE_REDUCTION

} // namespace AscendC
