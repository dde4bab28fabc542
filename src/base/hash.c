#include "base/hash.h"

void hasher_init(struct hasher *hasher) {
    /* This picks the fastest code for the CPU. If it fails, the portable code does the job. */
    int ignored = sodium_init();
    (void)ignored;
    crypto_generichash_init(&hasher->state, NULL, 0, DIGEST_BYTES);
}

void hasher_add(struct hasher *hasher, const void *bytes, size_t n_bytes) {
    if (n_bytes)
        crypto_generichash_update(&hasher->state, bytes, n_bytes);
}

void hasher_add_u64(struct hasher *hasher, uint64_t value) {
    hasher_add(hasher, &value, sizeof value);
}

void hasher_add_field(struct hasher *hasher, const void *bytes, size_t n_bytes) {
    hasher_add_u64(hasher, n_bytes);
    hasher_add(hasher, bytes, n_bytes);
}

struct digest hasher_finish(struct hasher *hasher) {
    struct digest digest;
    crypto_generichash_final(&hasher->state, digest.bytes, DIGEST_BYTES);
    return digest;
}

void hex_encode(const void *bytes, size_t n_bytes, char *text) {
    sodium_bin2hex(text, 2 * n_bytes + 1, bytes, n_bytes);
}

void hex_random(size_t n_bytes, char *text) {
    struct digest random;
    randombytes_buf(random.bytes, n_bytes);
    hex_encode(random.bytes, n_bytes, text);
}
