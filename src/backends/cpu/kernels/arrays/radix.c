/* Least significant digit first. A row's first pass reads its elements and the last one writes the
 * outputs, so a 16-bit sort writes records only once. */
#include "backends/cpu/kernels/arrays/radix.h"

#include <assert.h>

enum {
    SHORTEST_PART = 16 << 10,
    INSERTION_LENGTH = 40,
    COUNTING_SHORTEST = 128 << 10,
    COUNTING_LONGEST = 4 << 20, /* beyond it, scattered positions miss the last cache */
    WIDE_DIGIT_BITS = 11,       /* for 32-bit ranks, if there are enough to fill the counters */
    WIDE_DIGIT_LENGTH = 2048,
    MAX_DIGITS = 1 << WIDE_DIGIT_BITS
};

struct pass {
    const struct ordering *ordering; /* for the two cases that follow */
    const uint64_t *from;            /* NULL: its elements */
    uint64_t *to;                    /* NULL: its outputs */
    struct parts parts;
    unsigned shift;
    uint32_t n_digits;
    uint32_t (*counters)[MAX_DIGITS]; /* for each part */
};

size_t radix_counter_bytes(size_t n_threads) {
    return min_size(n_threads, MAX_PARTS) * MAX_DIGITS * sizeof(uint32_t);
}

ALWAYS_INLINE void emit(enum dtype type, const struct ordering *ordering, size_t to,
                        uint64_t record) {
    int32_t key = radix_record_key(type, record, radix_rank_flip(type, ordering->descends));
    if (ordering->values)
        element_set_bits(type, ordering->values, to, element_key(type, key));
    if (ordering->positions)
        ordering->positions[to] = (int32_t)(record & UINT32_MAX);
}

ALWAYS_INLINE void emit_all(enum dtype type, struct ordering ordering, const uint64_t *records) {
    for (size_t i = 0; i < ordering.k; i++)
        emit(type, &ordering, i, records[i]);
}

void radix_emit(const struct ordering *ordering,
                const uint64_t *records){FOR_KEY_TYPE(ordering->type, emit_all, *ordering, records)}

/* `array` may be NULL. */
ALWAYS_INLINE void prefetch_next_line(const void *array, size_t at_bytes) {
    if (array)
        __builtin_prefetch((const char *)array + at_bytes + CACHE_LINE, 1);
}

enum action {
    COUNT,
    MOVE,
    EMIT
};

ALWAYS_INLINE void visit(enum dtype type, bool reads_elements, enum action action,
                         const struct pass *pass, size_t part) {
    const struct ordering ordering = *pass->ordering;
    const struct pass p = *pass;
    uint32_t *counters = p.counters[part], flip = radix_rank_flip(type, ordering.descends);
    for (size_t i = part_first(&p.parts, part), end = part_end(&p.parts, part); i < end; i++) {
        uint64_t record = reads_elements ? radix_record(type, ordering.x, i, flip) : p.from[i];
        size_t to = counters[record >> p.shift & (p.n_digits - 1)]++;
        /* The processor cannot follow so many streams by itself. */
        if (action == MOVE) {
            prefetch_next_line(p.to, to * sizeof *p.to);
            p.to[to] = record;
        } else if (action == EMIT) {
            prefetch_next_line(ordering.values, to * element_bytes(type));
            prefetch_next_line(ordering.positions, to * sizeof *ordering.positions);
            emit(type, &ordering, to, record);
        }
    }
}

static void count_part(void *context, size_t part, size_t thread UNUSED) {
    const struct pass *pass = context;
    memset(pass->counters[part], 0, pass->n_digits * sizeof(uint32_t));
    if (pass->from)
        visit(DTYPE_I32, false, COUNT, pass, part);
    else
        FOR_KEY_TYPE(pass->ordering->type, visit, true, COUNT, pass, part)
}

static void move_part(void *context, size_t part, size_t thread UNUSED) {
    const struct pass *pass = context;
    assert(pass->from || pass->to); /* a key has at least two digits */
    if (!pass->from)
        FOR_KEY_TYPE(pass->ordering->type, visit, true, MOVE, pass, part)
    else if (pass->to)
        visit(DTYPE_I32, false, MOVE, pass, part);
    else
        FOR_KEY_TYPE(pass->ordering->type, visit, false, EMIT, pass, part)
}

/* Turns the counts into places. Returns false if all records have the same digit. */
static bool place_digits(const struct pass *pass) {
    uint32_t place = 0;
    bool differ = true;
    for (size_t digit = 0; digit < pass->n_digits; digit++) {
        uint32_t first = place;
        for (size_t part = 0; part < pass->parts.count; part++) {
            uint32_t count = pass->counters[part][digit];
            pass->counters[part][digit] = place;
            place += count;
        }
        differ &= place - first < pass->parts.n;
    }
    return differ;
}

/* Begins with the records in buffers[0], or if `is_row` with the ordering's elements, and then also
 * ends with its outputs. */
static uint64_t *run_passes(const struct ordering *ordering, bool is_row, uint64_t *buffers[2],
                            struct pool *pool, void *counters) {
    uint32_t own_counters[1][MAX_DIGITS];
    struct pass pass = {ordering, .parts = parts_of(pool, ordering->n, SHORTEST_PART, 1),
                        .counters = pool ? counters : own_counters};
    unsigned end = 32 + 8 * (unsigned)element_bytes(ordering->type);
    unsigned digit_bits = end == 64 && ordering->n >= WIDE_DIGIT_LENGTH ? WIDE_DIGIT_BITS : 8;
    pass.n_digits = 1u << digit_bits;
    size_t current = 0;
    for (pass.shift = 32; pass.shift < end; pass.shift += digit_bits) {
        bool is_first = is_row && pass.shift == 32;
        bool is_last = is_row && pass.shift + digit_bits >= end;
        pass.from = is_first ? NULL : buffers[current];
        pass.to = is_last ? NULL : buffers[!current];
        pool_run(pool, pass.parts.count, count_part, &pass);
        if (!place_digits(&pass) && !is_first && !is_last)
            continue;
        pool_run(pool, pass.parts.count, move_part, &pass);
        current = !current;
    }
    return buffers[current];
}

uint64_t *radix_sort_records(enum dtype type, uint64_t *records, uint64_t *spare, size_t n,
                             struct pool *pool, void *counters) {
    if (n > INSERTION_LENGTH)
        return run_passes(&(struct ordering){type, .n = n}, false, (uint64_t *[]){records, spare},
                          pool, counters);
    for (size_t i = 1; i < n; i++) {
        uint64_t record = records[i];
        size_t at = i;
        for (; at > 0 && records[at - 1] > record; at--)
            records[at] = records[at - 1];
        records[at] = record;
    }
    return records;
}

/* Such a row is common, and the worst case for the caches: its digits' streams advance in step. */
ALWAYS_INLINE void emit_if_in_order(enum dtype type, struct ordering ordering, bool *is_done) {
    uint32_t flip = radix_rank_flip(type, ordering.descends);
    for (size_t i = 1; i < ordering.n; i++)
        if (radix_record(type, ordering.x, i, flip) < radix_record(type, ordering.x, i - 1, flip))
            return;
    for (size_t i = 0; i < ordering.n; i++)
        emit(type, &ordering, i, radix_record(type, ordering.x, i, flip));
    *is_done = true;
}

void radix_sort_row(const struct ordering *ordering, uint64_t *records, struct pool *pool,
                    void *counters) {
    size_t n = ordering->n;
    bool is_done = false;
    FOR_KEY_TYPE(ordering->type, emit_if_in_order, *ordering, &is_done)
    if (is_done)
        return;
    if (element_bytes(ordering->type) == 2 && n >= COUNTING_SHORTEST && n <= COUNTING_LONGEST) {
        radix_sort_by_counting(ordering, records, pool);
        return;
    }
    if (n > INSERTION_LENGTH) {
        run_passes(ordering, true, (uint64_t *[]){records + n, records}, pool, counters);
        return;
    }
    for (size_t i = 0; i < n; i++)
        records[i] = radix_record(ordering->type, ordering->x, i,
                                  radix_rank_flip(ordering->type, ordering->descends));
    radix_emit(ordering, radix_sort_records(ordering->type, records, NULL, n, NULL, NULL));
}
