#include "support/unit.h"

#include "base/arena.h"

#include <stdalign.h>

TEST(allocations_are_zeroed_aligned_and_apart) {
    enum {
        N = 300
    };
    struct arena arena = {0};
    uint8_t *blocks[N];
    size_t sizes[N];
    uint64_t seed = 1;
    for (size_t i = 0; i < N; i++) {
        sizes[i] = random_below(&seed, i % 10 ? 900 : 90000);
        blocks[i] = arena_alloc(&arena, sizes[i]);
        require(blocks[i] && (uintptr_t)blocks[i] % alignof(max_align_t) == 0);
        for (size_t at = 0; at < sizes[i]; at++)
            require(blocks[i][at] == 0);
        memset(blocks[i], (int)(i % 255 + 1), sizes[i]);
    }
    for (size_t i = 0; i < N; i++) {
        for (size_t at = 0; at < sizes[i]; at++)
            require(blocks[i][at] == i % 255 + 1);
    }
    arena_free(&arena);
}

TEST(sizes_that_overflow_are_refused) {
    struct arena arena = {0};
    assert_null(arena_alloc(&arena, SIZE_MAX));
    assert_null(arena_array(&arena, SIZE_MAX / 2 + 2, 2));
    assert_null(arena_copy(&arena, "", SIZE_MAX));
    assert_int_equal(arena.total_bytes, 0);
}

TEST(a_limit_holds_until_the_arena_is_freed) {
    struct arena arena = {.limit_bytes = 1 << 20};
    for (int round = 0; round < 2; round++) {
        assert_non_null(arena_alloc(&arena, 600 << 10));
        assert_null(arena_alloc(&arena, 600 << 10));
        assert_non_null(arena_alloc(&arena, 100));
        arena_free(&arena);
    }
}

TEST(a_copy_ends_with_a_nul) {
    struct arena arena = {0};
    assert_memory_equal(arena_copy(&arena, "a\0bc", 3), "a\0b", 4);
    assert_string_equal(arena_copy(&arena, NULL, 0), "");
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allocations_are_zeroed_aligned_and_apart),
        cmocka_unit_test(sizes_that_overflow_are_refused),
        cmocka_unit_test(a_limit_holds_until_the_arena_is_freed),
        cmocka_unit_test(a_copy_ends_with_a_nul),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
