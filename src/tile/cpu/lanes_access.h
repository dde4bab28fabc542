/* lanes_access: the ways in which a group's loop reads, writes and folds its lanes. Like
 * tile/math/lanes.h, which it follows, this text is part of generated sources once for each width.
 */
#ifndef TILE_LANES_ACCESS
#define TILE_LANES_ACCESS

#define OUT_OF_LINE static __attribute__((noinline, unused))

#define DEFINE_BY_ELEMENT(bits, n_bytes)                                                           \
    OUT_OF_LINE void gather_each_##bits(char *to, const int64_t *from, const int32_t *mask,        \
                                        int n) {                                                   \
        for (int i = 0; i < n; i++, to += (n_bytes))                                               \
            if (mask[i])                                                                           \
                __builtin_memcpy(to, (const char *)from[i], n_bytes);                              \
    }                                                                                              \
    OUT_OF_LINE void scatter_each_##bits(const char *from, const int64_t *to, const int32_t *mask, \
                                         int n) {                                                  \
        for (int i = 0; i < n; i++, from += (n_bytes))                                             \
            if (mask[i])                                                                           \
                __builtin_memcpy((char *)to[i], from, n_bytes);                                    \
    }
DEFINE_BY_ELEMENT(i8, 1)
DEFINE_BY_ELEMENT(i16, 2)
DEFINE_BY_ELEMENT(i32, 4)
DEFINE_BY_ELEMENT(i64, 8)

/* How often a `for` runs. */
LANES_INLINE uint64_t count_turns(int64_t first, int64_t end, int64_t step) {
    return step > 0 && first < end ? ((uint64_t)end - (uint64_t)first - 1) / (uint64_t)step + 1 : 0;
}

/* The addresses that a block covers. */
struct span {
    int64_t begin, end;
};

LANES_INLINE struct span stretch(struct span span, int64_t by) {
    return (struct span){span.begin + (by < 0 ? by : 0), span.end + (by > 0 ? by : 0)};
}

LANES_INLINE int are_apart(struct span a, struct span b) {
    return a.end <= b.begin || b.end <= a.begin;
}
#endif

#undef FIRST
#undef SHUFFLE_DOWN
#if LANES == 1
#define FIRST(x) (x)
#else
#define FIRST(x) (x)[0]
#endif
#if LANES == 1 || defined(__clang__)
#define SHUFFLE_DOWN(type, bits, x, by) BY_LANE(type, LANE(x, (lane + (by)) % LANES))
#else
#define SHUFFLE_DOWN(type, bits, x, by)                                                            \
    __builtin_shuffle(x, (L(bits)){NUMBERS} + L(splat_##bits)(by))
#endif
#undef LANE
#if LANES == 1
#define LANE(x, i) (x)
#else
#define LANE(x, i) (x)[i]
#endif

LANES_INLINE L(i32) L(iota)(int32_t first, int32_t step) {
    return (L(i32)){NUMBERS} * step + first;
}

/* Whether all lanes are on and point at neighbouring elements. So rows need no gather, however
 * their pointers came about. */
LANES_INLINE int L(is_run)(L(i64) pointers, L(i1) mask, int64_t n_bytes) {
    L(i64) faults = (pointers - (L(i64)){NUMBERS} * n_bytes - FIRST(pointers)) | CAST(i64, ~mask);
    int is_zero;
#if LANES == 4 && defined(__AVX2__)
    __asm__("vptest %1, %1" : "=@ccz"(is_zero) : "x"(faults));
#elif LANES == 8 && defined(__AVX512DQ__)
    __asm__("vptestmq %1, %1, %%k1; kortestb %%k1, %%k1" : "=@ccz"(is_zero) : "v"(faults) : "k1");
#else
    is_zero = 1;
    EACH_LANE is_zero &= !AT(faults);
#endif
    return is_zero;
}

#define DEFINE_ACCESSES(type, element, bits)                                                       \
    LANES_INLINE L(type) L(strided_##type)(const char *from, int64_t stride) {                     \
        return BY_LANE(type, load_##type##_1(from + lane * stride));                               \
    }                                                                                              \
    LANES_INLINE L(type) L(take_##type)(const char *from, L(i32) at) {                             \
        return BY_LANE(type, load_##type##_1(from + (size_t)AT(at) * sizeof(element)));            \
    }                                                                                              \
    LANES_INLINE L(type) L(gather_##type)(L(i64) from, L(i1) mask, L(type) other) {                \
        if (L(is_run)(from, mask, sizeof(element)))                                                \
            return L(load_##type)((const char *)FIRST(from));                                      \
        L(type) lanes = other;                                                                     \
        if (LANES > 1)                                                                             \
            gather_each_##bits((char *)&lanes, (int64_t *)(L(i64)[]){from},                        \
                               (int32_t *)(L(i1)[]){mask}, LANES);                                 \
        return lanes;                                                                              \
    }                                                                                              \
    LANES_INLINE void L(scatter_##type)(L(i64) to, L(i1) mask, L(type) x) {                        \
        if (L(is_run)(to, mask, sizeof(element)))                                                  \
            L(store_##type)((char *)FIRST(to), x);                                                 \
        else if (LANES > 1)                                                                        \
            scatter_each_##bits((char *)(L(type)[]){x}, (int64_t *)(L(i64)[]){to},                 \
                                (int32_t *)(L(i1)[]){mask}, LANES);                                \
    }                                                                                              \
    LANES_INLINE L(type) L(down_##type)(L(type) x, int by) {                                       \
        return SHUFFLE_DOWN(type, bits, x, by);                                                    \
    }                                                                                              \
    LANES_INLINE element L(first_##type)(L(type) x) {                                              \
        return FIRST(x);                                                                           \
    }                                                                                              \
    LANES_INLINE L(type)                                                                           \
        L(call_##type)(struct tile_host * host, size_t site, L(type) x, L(type) y) {               \
        return BY_LANE(type, (element)host->function(host, site, AT(x), AT(y)));                   \
    }
EACH_TYPE(DEFINE_ACCESSES)
