#include "support/unit.h"

#include "base/hash.h"

static struct digest digest_of_fields(const char *first, const char *second) {
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add_field(&hasher, first, strlen(first));
    hasher_add_field(&hasher, second, strlen(second));
    return hasher_finish(&hasher);
}

TEST(a_field_is_blake2b_of_its_length_and_its_bytes) {
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add(&hasher, NULL, 0);
    hasher_add_field(&hasher, "abc", 3);
    struct digest digest = hasher_finish(&hasher);
    char text[2 * DIGEST_BYTES + 1];
    hex_encode(digest.bytes, DIGEST_BYTES, text);
    /* In Python: blake2b((3).to_bytes(8, "little") + b"abc", digest_size=32) */
    assert_string_equal(text, "3bdc62cfd65e3b78e3d90e32e0a91ebfbc229c30abe54e6abd16c5d4def0db7b");
}

TEST(fields_do_not_run_into_each_other) {
    struct digest left = digest_of_fields("ab", "c"), right = digest_of_fields("a", "bc");
    assert_memory_not_equal(left.bytes, right.bytes, DIGEST_BYTES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_field_is_blake2b_of_its_length_and_its_bytes),
        cmocka_unit_test(fields_do_not_run_into_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
