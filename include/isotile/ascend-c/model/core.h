/* A stand-in for Ascend C that drives isotile's simulator, in C++17. It is not the vendor's, and
 * has only the calls that isotile emits. docs/ascend-c.md lists them.
 *
 * A call that a pipe performs takes its arguments with it, and does its work when the pipe gets to
 * it. That work reaches every byte through the simulator, which checks it. Pointers to the cores'
 * memories are small numbers, as on a chip, and only calls may follow them.
 *
 * This file has what the others share: the types, the issuing of calls, and the launch. */
#pragma once

#include <isotile.h>
#include <stdint.h>
#include <string.h>

/* Products and sums round apart, whatever the command line says. */
#ifdef __clang__
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif

#define __global__
#define __aicore__
#define __cube__
#define __vector__
#define __mix__(n_cube_cores, n_vector_cores)
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__

enum pipe_t {
    PIPE_S = ISOTILE_PIPE_S,
    PIPE_V,
    PIPE_M,
    PIPE_MTE1,
    PIPE_MTE2,
    PIPE_MTE3,
    PIPE_FIX,
    PIPE_ALL = ISOTILE_PIPE_ALL
};

namespace isotile::model {

template <isotile_narrow_float FORMAT, class Bits> struct Narrow {
    Bits bits;
    Narrow() = default;
    Narrow(float x) : bits(Bits(isotile_float_narrow(FORMAT, x))) {
    }
    operator float() const {
        return isotile_float_widen(FORMAT, bits);
    }
};

} // namespace isotile::model

using half = isotile::model::Narrow<ISOTILE_FLOAT_F16, uint16_t>;
using bfloat16_t = isotile::model::Narrow<ISOTILE_FLOAT_BF16, uint16_t>;
using float8_e4m3_t = isotile::model::Narrow<ISOTILE_FLOAT_F8E4, uint8_t>;
using float8_e5m2_t = isotile::model::Narrow<ISOTILE_FLOAT_F8E5, uint8_t>;

namespace isotile::model {

/* Where a call stands in the kernel's text. */
struct Site {
    const char *file;
    uint32_t line;
    static Site here(const char *file = __builtin_FILE(), uint32_t line = __builtin_LINE()) {
        return {file, line};
    }
};
#define ISOTILE_SITE isotile::model::Site site = isotile::model::Site::here()

inline thread_local const isotile_core_info *self; /* whose code this thread runs */
inline thread_local isotile_core *worker;          /* whose call is at work */

inline void submit(isotile_call call, Site site) {
    call.file = site.file;
    call.line = site.line;
    isotile_core_issue(worker ? worker : self->core, &call);
}

template <class Work>
void issue(const char *name, Site site, pipe_t pipe, uint32_t flags, const Work &work,
           double cycles = 0) {
    static_assert(sizeof work <= ISOTILE_CALL_MOST_BYTES, "the call has too many arguments");
    auto run = [](isotile_core *core, const void *data) {
        worker = core;
        (*static_cast<const Work *>(data))();
        worker = nullptr;
    };
    submit({sizeof(isotile_call),
            name,
            nullptr,
            0,
            flags,
            ISOTILE_CALL_WORK,
            isotile_pipe(pipe),
            {},
            0,
            cycles,
            run,
            &work,
            sizeof work},
           site);
}

inline void order(const char *name, Site site, isotile_call_kind kind, pipe_t pipe, int other = 0,
                  uint32_t id = 0, uint32_t flags = 0) {
    submit({sizeof(isotile_call), name, nullptr, 0, flags, kind, isotile_pipe(pipe),
            isotile_pipe(other), id, 0, nullptr, nullptr, 0},
           site);
}

inline void demand(bool holds, const char *rule) {
    if (!holds)
        isotile_core_refuse(worker, rule);
}

constexpr uint64_t BLOCK = 32; /* bytes */

constexpr uint64_t round_up(uint64_t n, uint64_t unit) {
    return (n + unit - 1) / unit * unit;
}

/* An address in one of the memories. */
struct Address {
    isotile_memory memory;
    uint64_t byte;

    Address operator+(uint64_t n_bytes) const {
        return {memory, byte + n_bytes};
    }
    template <class T = char>
    T *reach(isotile_access access, uint64_t count, uint64_t alignment) const {
        if (!worker)
            issue("a vector function", {}, PIPE_S, 0,
                  [] { demand(false, "only asc_vf_call can run it"); });
        return static_cast<T *>(
            isotile_core_reach(worker, memory, byte, count * sizeof(T), alignment, access));
    }
    template <class T = char> const T *read(uint64_t count, uint64_t alignment = BLOCK) const {
        return reach<T>(ISOTILE_ACCESS_READ, count, alignment);
    }
    template <class T = char> T *write(uint64_t count, uint64_t alignment = BLOCK) const {
        return reach<T>(ISOTILE_ACCESS_WRITE, count, alignment);
    }
};

inline Address in(isotile_memory memory, const volatile void *pointer) {
    return {memory, reinterpret_cast<uintptr_t>(pointer)};
}

/* One element, for the scalar unit or for the thread that is at work. */
template <class Work>
void touch_element(const char *name, Site site, Address at, uint32_t flags, const Work &work) {
    if (worker)
        work();
    else
        issue(name, site, PIPE_S, flags, work, at.memory == ISOTILE_MEMORY_GM ? 40 : 2);
}

template <class T> T get(const char *name, Site site, Address at) {
    T value{};
    touch_element(name, site, at, ISOTILE_CALL_HOLDS_PIPE,
                  [&] { memcpy(&value, at.read(sizeof value, 1), sizeof value); });
    return value;
}

template <class T> void put(const char *name, Site site, Address at, T value) {
    touch_element(name, site, at, 0,
                  [&] { memcpy(at.write(sizeof value, 1), &value, sizeof value); });
}

/* Rows that go from GM to UB. Each is filled up to a whole block: with the padding as far as that
 * was asked for, and then with rubbish. */
struct Rows {
    uint64_t count, n_bytes, from_stride, to_stride;
};

template <class T>
void load_rows(Address to, Address from, Rows rows, uint64_t n_padded, T padding) {
    uint64_t n_all = round_up(rows.n_bytes + n_padded * sizeof(T), BLOCK);
    demand(n_padded * sizeof(T) <= BLOCK, "the padding is at most 32 bytes");
    for (uint64_t i = 0; i < rows.count && rows.n_bytes; i++) {
        const char *source = (from + i * rows.from_stride).read(rows.n_bytes, 1);
        char *row = (to + i * rows.to_stride).write(n_all);
        memset(row, -1, n_all);
        memcpy(row, source, rows.n_bytes);
        for (uint64_t j = 0; j < n_padded; j++)
            memcpy(row + rows.n_bytes + j * sizeof(T), &padding, sizeof(T));
    }
}

inline void copy_rows(Address to, Address from, Rows rows) {
    for (uint64_t i = 0; i < rows.count && rows.n_bytes; i++) {
        const char *source = (from + i * rows.from_stride).read(rows.n_bytes);
        memmove((to + i * rows.to_stride)
                    .write(rows.n_bytes, to.memory == ISOTILE_MEMORY_GM ? 1 : BLOCK),
                source, rows.n_bytes);
    }
}

/* The arithmetic of the tile IR. Integers wrap, and narrow floats round after each operation. */
template <class T> inline constexpr bool is_integer = !__is_class(T);
template <> inline constexpr bool is_integer<float> = false;

template <bool IS_INTEGER> struct Widest { using Type = float; };
template <> struct Widest<true> { using Type = uint64_t; };
template <class T> using Wide = typename Widest<is_integer<T>>::Type;

template <class T> T add(T a, T b) {
    return T(Wide<T>(a) + Wide<T>(b));
}

template <class T> T sub(T a, T b) {
    return T(Wide<T>(a) - Wide<T>(b));
}

template <class T> T mul(T a, T b) {
    return T(Wide<T>(a) * Wide<T>(b));
}

template <class T> T div(T a, T b) {
    static_assert(!is_integer<T>, "only floats are divided");
    return T(float(a) / float(b));
}

template <class T> T max(T a, T b) {
    return a > b || __builtin_isnan(float(b)) ? a : b;
}

template <class T> T min(T a, T b) {
    return a < b || __builtin_isnan(float(b)) ? a : b;
}

/* 16 partial results by index mod 16, which are then folded by halves. */
template <class T> T reduce(T (*combine)(T, T), const T *x, uint64_t count, uint64_t stride) {
    T partials[16] = {};
    for (uint64_t i = 0; i < count; i++)
        partials[i % 16] = i < 16 ? x[i * stride] : combine(partials[i % 16], x[i * stride]);
    for (uint64_t half = 8; half; half /= 2)
        for (uint64_t i = 0; i < half && i + half < count; i++)
            partials[i] = combine(partials[i], partials[i + half]);
    return partials[0];
}

/* After its own parameters a kernel takes the grid, the number of blocks and the workspace. */
constexpr size_t N_LAUNCH_PARAMETERS = 5;

template <class T> T argument(size_t index) {
    const isotile_launch_args *args = self->args;
    const uint64_t last[N_LAUNCH_PARAMETERS] = {args->grid[0], args->grid[1], args->grid[2],
                                                self->n_blocks, self->workspace};
    uint64_t bits =
        index < args->n_arguments ? args->arguments[index] : last[index - args->n_arguments];
    T value;
    memcpy(static_cast<void *>(&value), &bits, sizeof value);
    return value;
}

template <> inline bool argument<bool>(size_t index) {
    return self->args->arguments[index] & 1;
}

template <auto KERNEL> struct Launch;

template <class... Parameters, void (*KERNEL)(Parameters...)> struct Launch<KERNEL> {
    static constexpr size_t N_PARAMETERS = sizeof...(Parameters) - N_LAUNCH_PARAMETERS;

    template <class First, class... Rest, class... Taken> static void take(Taken... taken) {
        const First next = argument<First>(sizeof...(Taken));
        if constexpr (sizeof...(Rest) == 0)
            KERNEL(taken..., next);
        else
            take<Rest...>(taken..., next);
    }
    static void run(const isotile_core_info *core) {
        self = core;
        take<Parameters...>();
    }
};

} // namespace isotile::model

/* Defines <kernel>_simulate, which is as isotile_kernel_simulate without its first parameter. The
 * names of the kernel's own parameters follow, and then nullptr. */
#define ISOTILE_LAUNCHER(kernel, target, cores, workspace_bytes, ...)                              \
    extern "C" __attribute__((visibility("default"))) isotile_status kernel##_simulate(            \
        const isotile_launch_args *args, const isotile_simulate_options *options,                  \
        isotile_simulation **simulation, isotile_error *err) {                                     \
        using Launch = isotile::model::Launch<(kernel)>;                                           \
        static const char *const names[Launch::N_PARAMETERS + 1] = {__VA_ARGS__};                  \
        const isotile_source_kernel source = {                                                     \
            sizeof source,        #kernel, target,     cores, workspace_bytes,                     \
            Launch::N_PARAMETERS, names,   Launch::run};                                           \
        isotile_status status = isotile_source_simulate(&source, args, options, simulation, err);  \
        isotile::model::worker = nullptr;                                                          \
        return status;                                                                             \
    }
