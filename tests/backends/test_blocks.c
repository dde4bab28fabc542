/* The routines that tile kernels call, against their definitions, bit for bit. */
#include "backends/compare.h"

static size_t below(struct rig *rig, size_t bound) {
    return random_below(&rig->seed, bound);
}

static const struct block_routines *routines(const struct rig *rig) {
    return rig->kernels ? &rig->kernels->blocks : &block_definitions;
}

/* Strides are in bytes, and may be negative. */
struct matrix {
    char *first;
    ptrdiff_t row, column;
};

/* Its last byte is the last of its memory, and half of all matrices are not aligned. */
static struct matrix matrix(struct rig *rig, size_t n_rows, ptrdiff_t row, size_t n_columns,
                            ptrdiff_t column, size_t element_bytes) {
    ptrdiff_t down = row * (ptrdiff_t)(max_size(1, n_rows) - 1);
    ptrdiff_t across = column * (ptrdiff_t)(max_size(1, n_columns) - 1);
    size_t lead = below(rig, 2) * below(rig, CACHE_LINE);
    size_t n_bytes = (size_t)(labs(down) + labs(across)) + element_bytes;
    char *memory = rig_memory(rig, lead + n_bytes, true);
    for (size_t i = 0; i < n_bytes; i++) /* no four of these make a NaN, which would match any */
        memory[lead + i] = (char)(random_u64(&rig->seed) & 0xbf);
    memory += lead + (down < 0 ? -down : 0) + (across < 0 ? -across : 0);
    return (struct matrix){memory, row, column};
}

static char *floats(struct rig *rig, size_t n_rows, ptrdiff_t stride, size_t n_columns) {
    char *first = matrix(rig, n_rows, stride, n_columns, sizeof(float), sizeof(float)).first;
    for (size_t i = 0; i < n_rows * n_columns; i++) {
        float value = random_float(&rig->seed);
        memcpy(first + (ptrdiff_t)(i / n_columns) * stride + i % n_columns * sizeof value, &value,
               sizeof value);
    }
    return first;
}

static void dot(struct rig *rig, size_t trial) {
    static const size_t widths[] = {1, 2, 7, 8, 15, 16, 17, 32, 48, 64, 96, 128};
    static const size_t heights[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 14, 16, 19};
    static const size_t depths[] = {0, 1, 2, 3, 16, 17, 33};
    static const float starts[] = {0.0f, -0.0f, 1.5f};
    size_t n = widths[trial % COUNT_OF(widths)], k = RIG_PICK(rig, depths);
    size_t m = heights[trial / COUNT_OF(widths) % COUNT_OF(heights)];
    ptrdiff_t dense = (ptrdiff_t)(k * sizeof(float)), row = (ptrdiff_t)(n * sizeof(float));
    const ptrdiff_t strides[] = {dense, dense + 7, -dense - 4, 0};
    ptrdiff_t stride = RIG_PICK(rig, strides);
    char *a = floats(rig, m, stride, k), *b = floats(rig, k, row, n), *out = floats(rig, m, row, n);
    const char *sources[] = {NULL, out, floats(rig, m, row, n)};
    const char *from = RIG_PICK(rig, sources);
    routines(rig)->dot(m, n, k, a, stride, b, from, RIG_PICK(rig, starts), out);
}

TEST(products_of_tiles) {
    rig_compare_kernels(12 * 14, dot);
}

/* By rows or by columns; dense, with gaps, backwards, or with lines that overlap or coincide. */
static struct matrix any_layout(struct rig *rig, size_t m, size_t n, size_t element_bytes,
                                bool is_by_columns) {
    ptrdiff_t size = (ptrdiff_t)element_bytes, line = size * (ptrdiff_t)(is_by_columns ? m : n);
    const ptrdiff_t steps[] = {size, size, size, size, size, size, size, 2 * size, -size, 0};
    const ptrdiff_t jumps[] = {line, line, line + 3, -line, line - size, size, 0};
    ptrdiff_t step = RIG_PICK(rig, steps), jump = RIG_PICK(rig, jumps);
    return is_by_columns ? matrix(rig, m, step, n, jump, element_bytes)
                         : matrix(rig, m, jump, n, step, element_bytes);
}

static void copy(struct rig *rig, size_t trial) {
    static const size_t extents[] = {0, 1, 7, 8, 8, 9, 15, 16, 17, 24, 33, 65};
    size_t element_bytes = (size_t)1 << trial % 4;
    for (size_t i = 0; i < 24; i++) {
        size_t m = RIG_PICK(rig, extents), n = RIG_PICK(rig, extents);
        struct matrix to = any_layout(rig, m, n, element_bytes, i & 1);
        struct matrix from = any_layout(rig, m, n, element_bytes, i & 2);
        routines(rig)->copy(to.first, to.row, to.column, from.first, from.row, from.column, m, n,
                            element_bytes);
    }
}

TEST(copies_and_transpositions) {
    rig_compare_kernels(48, copy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_of_tiles),
        cmocka_unit_test(copies_and_transpositions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
