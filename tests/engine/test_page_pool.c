#include "engine/page_pool.h"

#include "support/unit.h"

static struct digest key_of(int32_t token) {
    return page_key(&(struct digest){0}, &token, 1);
}

static int32_t share(struct page_pool *pool, int32_t token) {
    struct digest key = key_of(token);
    return page_pool_share(pool, &key);
}

static int32_t publish(struct page_pool *pool, int32_t token) {
    struct digest key = key_of(token);
    int32_t page = page_pool_take(pool);
    page_pool_publish(pool, page, &key, true);
    return page;
}

TEST(a_shared_page_is_free_only_after_its_last_release) {
    isotile_error err;
    struct page_pool *pool;
    require_ok(page_pool_create(1, 1, &pool, &err));
    int32_t page = publish(pool, 7);
    assert_int_equal(share(pool, 7), page);
    page_pool_release(pool, page);
    assert_int_equal(page_pool_take(pool), NO_PAGE);
    page_pool_release(pool, page);
    assert_int_equal(page_pool_take(pool), page);
    assert_int_equal(share(pool, 7), NO_PAGE);
    page_pool_destroy(pool);
}

TEST(the_page_released_longest_ago_is_forgotten_first) {
    isotile_error err;
    struct page_pool *pool;
    require_ok(page_pool_create(3, 3, &pool, &err));
    int32_t pages[] = {publish(pool, 0), publish(pool, 1), publish(pool, 2)};
    for (size_t i = 0; i < 3; i++)
        page_pool_release(pool, pages[i]);
    page_pool_release(pool, share(pool, 0));
    assert_int_equal(page_pool_available(pool), 3);
    assert_int_equal(page_pool_take(pool), pages[1]);
    assert_int_equal(share(pool, 1), NO_PAGE);
    assert_int_equal(share(pool, 0), pages[0]);
    assert_int_equal(share(pool, 2), pages[2]);
    page_pool_destroy(pool);
}

TEST(the_cache_stops_growing_at_its_allowance_but_sequences_may_have_all) {
    isotile_error err;
    struct page_pool *pool;
    require_ok(page_pool_create(100, 4, &pool, &err));
    for (int32_t token = 0; token < 50; token++) {
        int32_t page = publish(pool, token);
        assert_in_range(page, 0, 4);
        page_pool_release(pool, page);
    }
    for (size_t i = 0; i < 100; i++)
        assert_int_not_equal(page_pool_take(pool), NO_PAGE);
    page_pool_destroy(pool);
}

TEST(keys_are_a_chain_of_sha256) {
    struct digest key;
    crypto_hash_sha256(key.bytes, (const uint8_t *)"test", 4);
    const int32_t blocks[][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}};
    const char *const starts[] = {"88ce99c98bbd3a3e", "554016f1a5e9f8bd"};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        char text[17];
        key = page_key(&key, blocks[i], 4);
        hex_encode(key.bytes, 8, text);
        assert_string_equal(text, starts[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shared_page_is_free_only_after_its_last_release),
        cmocka_unit_test(the_page_released_longest_ago_is_forgotten_first),
        cmocka_unit_test(the_cache_stops_growing_at_its_allowance_but_sequences_may_have_all),
        cmocka_unit_test(keys_are_a_chain_of_sha256),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
