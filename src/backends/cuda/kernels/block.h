/* block: sums, scans and selections by a whole block, in the orders of the definitions.
 *
 * All threads call these together, and all get the result. Shared memory is a struct block_memory.
 * Each begins and ends with a barrier, so it sees what the block has written, and the block sees
 * what it has written. */
#pragma once

#include "backends/cuda/kernels/simt.h"
#include "ops/arrays/arrays.h"

/* The items that fall to this thread when the block shares out n. */
#define EACH_OWN(i, n) for (size_t i = thread_index(); (i) < (n); (i) += thread_count())

DEVICE struct block_memory *block_memory(void) {
    return (struct block_memory *)shared_memory();
}

DEVICE uint64_t larger_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

DEVICE uint64_t block_max(uint64_t own) {
    uint32_t high = lanes_max((uint32_t)(own >> 32), WARP);
    uint32_t low = lanes_max(own >> 32 == high ? (uint32_t)own : 0, WARP);
    sync_block();
    if (lane_index() == 0)
        block_memory()->of_warps[warp_index()] = (uint64_t)high << 32 | low;
    sync_block();
    for (unsigned warp = 0; warp < thread_count() / WARP; warp++)
        own = larger_u64(own, block_memory()->of_warps[warp]);
    sync_block();
    return own;
}

/* Gives each thread the first of `n` places, in the order of the threads and from `*next` on. */
DEVICE uint32_t block_place(uint32_t n, uint32_t *next) {
    uint32_t through = n, place = *next;
    for (unsigned step = 1; step < WARP; step *= 2) {
        uint32_t earlier = shuffle(through, (lane_index() - step) % WARP);
        through += lane_index() >= step ? earlier : 0;
    }
    sync_block();
    if (lane_index() == WARP - 1)
        block_memory()->of_warps[warp_index()] = through;
    sync_block();
    for (unsigned warp = 0; warp < thread_count() / WARP; warp++) {
        uint32_t total = (uint32_t)block_memory()->of_warps[warp];
        place += warp < warp_index() ? total : 0;
        *next += total;
    }
    sync_block();
    return place + through - n;
}

DEVICE uint32_t block_count(uint32_t own) {
    uint32_t total = 0;
    block_place(own, &total);
    return total;
}

enum addend {
    ADD_VALUES,
    ADD_SQUARES,
    ADD_EXPONENTIALS
};

/* The row sum of a function of x - offset. All threads prepare the addends, and 16 add them. */
DEVICE float block_row_sum(enum addend addend, const float *x, size_t n, float offset) {
    float *tile = block_memory()->tile, sum = 0.0f;
    sync_block();
    for (size_t first = 0; first < n; first += BLOCK_TILE) {
        unsigned n_here = (unsigned)min_size(BLOCK_TILE, n - first);
        EACH_OWN (i, n_here)
            tile[i] = addend == ADD_EXPONENTIALS ? fmath_exp(x[first + i] - offset)
                                                 : x[first + i] - offset;
        sync_block();
        UNROLL_BY(8)
        for (unsigned i = thread_index() < SUM_LANES ? thread_index() : n_here; i < n_here;
             i += SUM_LANES)
            sum = addend == ADD_SQUARES ? fmaf(tile[i], tile[i], sum) : sum + tile[i];
        sync_block();
    }
    if (warp_index() == 0)
        tile[lane_index()] = lanes_fold(sum);
    sync_block();
    sum = tile[0];
    sync_block();
    return sum;
}

/* ---- Scans. A sum is held as its bits. ---- */

DEVICE uint32_t sum_bits(enum dtype type, struct wide value) {
    return element_is_float(type) ? f32_bits(value.real) : value.whole;
}

DEVICE uint32_t add_sums(enum dtype type, uint32_t a, uint32_t b) {
    return element_is_float(type) ? f32_bits(f32_from_bits(a) + f32_from_bits(b)) : a + b;
}

/* `sums` may be `x`. */
DEVICE void block_scan(enum dtype type, const void *x, size_t n, uint32_t start, uint32_t *sums) {
    uint32_t *in_groups = (uint32_t *)block_memory()->tile, *before = in_groups + SCAN_BLOCK;
    sync_block();
    for (size_t first = 0; first < n; first += SCAN_BLOCK) {
        size_t n_here = min_size(SCAN_BLOCK, n - first), n_groups = div_up(n_here, SCAN_GROUP);
        EACH_OWN (i, round_up(n_here, WARP)) {
            uint32_t sum = i < n_here ? sum_bits(type, wide_load(type, x, first + i)) : 0;
            for (unsigned half = 1; half < SCAN_GROUP; half *= 2) {
                uint32_t left = shuffle(sum, ((lane_index() & ~(half - 1)) - 1) % WARP);
                sum = lane_index() & half ? add_sums(type, sum, left) : sum;
            }
            in_groups[i] = sum;
        }
        sync_block();
        if (thread_index() == 0) {
            uint32_t total = before[0] = 0;
            for (size_t group = 1; group <= n_groups; group++)
                before[group] = total = add_sums(type, total, in_groups[group * SCAN_GROUP - 1]);
        }
        sync_block();
        EACH_OWN (i, n_here)
            sums[first + i] =
                add_sums(type, start, add_sums(type, before[i / SCAN_GROUP], in_groups[i]));
        start = add_sums(type, start, before[n_groups]);
        sync_block();
    }
}

/* ---- Selections. A rank is a key and then a position, so that the larger comes first, no two are
 * equal and none is zero. ---- */

DEVICE uint64_t rank_of_bits(enum dtype type, int32_t bits, size_t position, bool descends) {
    uint32_t key = (uint32_t)element_key(type, bits) ^ (descends ? 0x80000000 : 0x7fffffff);
    return (uint64_t)key << 32 | ~(uint32_t)position;
}

DEVICE uint64_t rank_of_float(float value, size_t position) {
    return rank_of_bits(DTYPE_F32, (int32_t)f32_bits(value), position, true);
}

DEVICE uint32_t rank_position(uint64_t rank) {
    return ~(uint32_t)rank;
}

/* Its values and positions are not used. */
DEVICE uint64_t rank_in(const struct ordering *row, size_t i) {
    int32_t bits = element_bytes(row->type) == 4 ? ((const int32_t *)row->x)[i]
                                                 : element_bits(row->type, row->x, i);
    return rank_of_bits(row->type, bits, i, row->descends);
}

/* Counts the byte at `shift` of the ranks that begin with `prefix`. A thread adds a run of equal
 * bytes at once, since the leading ones are mostly the same. */
DEVICE void count_digits(const struct ordering *row, uint64_t prefix, int shift) {
    uint32_t last = 0, n_last = 0;
    UNROLL_BY(4)
    EACH_OWN (i, row->n) {
        uint64_t digit = (rank_in(row, i) ^ prefix) >> shift;
        if (digit >= RADIX)
            continue;
        if (digit != last && n_last > 0)
            atomic_add(&block_memory()->words[last], n_last);
        n_last = digit == last ? n_last + 1 : 1;
        last = (uint32_t)digit;
    }
    if (n_last > 0)
        atomic_add(&block_memory()->words[last], n_last);
}

/* warp: finds the digit that the best `n_wanted` reach down to. */
DEVICE void find_digit(uint32_t n_wanted) {
    struct block_memory *memory = block_memory();
    unsigned n_own = RADIX / WARP, first = lane_index() * n_own;
    uint32_t own = 0, n_above = 0;
    for (unsigned i = 0; i < n_own; i++)
        own += memory->words[first + i];
    for (unsigned step = 1; step < WARP; step *= 2) {
        uint32_t further = shuffle(own + n_above, (lane_index() + step) % WARP);
        n_above += lane_index() + step < WARP ? further : 0;
    }
    for (unsigned digit = first + n_own; digit-- > first; n_above += memory->words[digit]) {
        if (n_above < n_wanted && n_wanted <= n_above + memory->words[digit]) {
            memory->digit = digit;
            memory->n_left = n_wanted - n_above;
            memory->n_equal = memory->words[digit];
        }
    }
}

/* A radix select: exactly k ranks are at least what it returns. */
DEVICE uint64_t block_threshold(const struct ordering *row) {
    struct block_memory *memory = block_memory();
    uint32_t n_left = (uint32_t)row->k, n_equal = (uint32_t)row->n;
    uint64_t prefix = 0;
    for (int shift = 56; n_left < n_equal; shift -= 8) {
        EACH_OWN (digit, RADIX)
            memory->words[digit] = 0;
        sync_block();
        count_digits(row, prefix, shift);
        sync_block();
        if (warp_index() == 0)
            find_digit(n_left);
        sync_block();
        prefix |= (uint64_t)memory->digit << shift;
        n_left = memory->n_left;
        n_equal = memory->n_equal;
    }
    return prefix;
}

/* Gives the best k ranks in any order. k is not zero. */
DEVICE void block_choose(const struct ordering *row, uint64_t *ranks) {
    sync_block();
    if (thread_index() == 0)
        block_memory()->n_taken = 0;
    sync_block();
    uint64_t threshold = block_threshold(row);
    UNROLL_BY(4)
    EACH_OWN (i, row->n) {
        uint64_t rank = rank_in(row, i);
        if (rank >= threshold)
            ranks[atomic_add(&block_memory()->n_taken, 1)] = rank;
    }
    sync_block();
}

/* A bitonic sort, best first, in room for ranks_for(k). */
DEVICE void block_sort(uint64_t *ranks, size_t k) {
    size_t n = ranks_for(k);
    EACH_OWN (i, n - k)
        ranks[k + i] = 0;
    sync_block();
    for (size_t run = 2; run <= n; run *= 2) {
        for (size_t apart = run / 2; apart > 0; apart /= 2) {
            EACH_OWN (pair, n / 2) {
                size_t i = 2 * pair - (pair & (apart - 1));
                uint64_t a = ranks[i], b = ranks[i + apart];
                if ((a < b) == !(i & run)) {
                    ranks[i] = b;
                    ranks[i + apart] = a;
                }
            }
            sync_block();
        }
    }
}

DEVICE uint64_t *own_ranks(const struct ranking_plan *plan) {
    return plan->ranks + block_x() * plan->n_ranks;
}

DEVICE float *own_scores(const struct ranking_plan *plan) {
    return plan->scores + block_x() * plan->n_scores;
}
