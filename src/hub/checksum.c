#include "hub/checksum.h"

#include "base/hash.h"
#include "hub/name.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    SHA1_BYTES = 20
};

/* SHA-1 as FIPS 180-4 defines it, since libsodium has none. */

static uint32_t rotate_left(uint32_t word, int n_bits) {
    return word << n_bits | word >> (32 - n_bits);
}

static void sha1_compress(struct sha1 *sha1) {
    static const uint32_t constants[] = {0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6};
    uint32_t words[80] = {0};
    for (size_t i = 0; i < sizeof sha1->block; i++)
        words[i / 4] = words[i / 4] << 8 | sha1->block[i];
    for (size_t i = 16; i < 80; i++)
        words[i] = rotate_left(words[i - 3] ^ words[i - 8] ^ words[i - 14] ^ words[i - 16], 1);

    uint32_t *state = sha1->state;
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    for (size_t i = 0; i < 80; i++) {
        size_t stage = i / 20;
        uint32_t mixed = stage == 0   ? (b & c) | (~b & d)
                         : stage == 2 ? (b & c) | (b & d) | (c & d)
                                      : b ^ c ^ d;
        uint32_t next = rotate_left(a, 5) + mixed + e + constants[stage] + words[i];
        e = d;
        d = c;
        c = rotate_left(b, 30);
        b = a;
        a = next;
    }
    const uint32_t result[] = {a, b, c, d, e};
    for (size_t i = 0; i < COUNT_OF(result); i++)
        state[i] += result[i];
}

static void sha1_add(struct sha1 *sha1, const uint8_t *bytes, size_t n_bytes) {
    for (size_t i = 0; i < n_bytes; i++) {
        sha1->block[sha1->n_bytes++ % sizeof sha1->block] = bytes[i];
        if (sha1->n_bytes % sizeof sha1->block == 0)
            sha1_compress(sha1);
    }
}

static void sha1_finish(struct sha1 *sha1, uint8_t digest[SHA1_BYTES]) {
    uint64_t n_bits = sha1->n_bytes * 8;
    sha1_add(sha1, &(uint8_t){0x80}, 1);
    while (sha1->n_bytes % sizeof sha1->block != sizeof sha1->block - sizeof n_bits)
        sha1_add(sha1, &(uint8_t){0}, 1);
    for (int shift = 56; shift >= 0; shift -= 8)
        sha1_add(sha1, &(uint8_t){(uint8_t)(n_bits >> shift)}, 1);
    for (size_t i = 0; i < SHA1_BYTES; i++)
        digest[i] = (uint8_t)(sha1->state[i / 4] >> (24 - 8 * (i % 4)));
}

void checksum_start(struct checksum *checksum, const char *etag, uint64_t size_bytes) {
    *checksum = (struct checksum){.etag = etag};
    if (name_is_hash(etag, 2 * crypto_hash_sha256_BYTES)) {
        checksum->kind = CHECKSUM_SHA256;
        crypto_hash_sha256_init(&checksum->sha256);
    } else if (name_is_hash(etag, 2 * SHA1_BYTES)) {
        checksum->kind = CHECKSUM_GIT;
        checksum->sha1 =
            (struct sha1){.state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
        char header[32];
        snprintf(header, sizeof header, "blob %" PRIu64, size_bytes);
        checksum_add(checksum, header, strlen(header) + 1);
    }
}

void checksum_add(struct checksum *checksum, const void *bytes, size_t n_bytes) {
    if (checksum->kind == CHECKSUM_SHA256)
        crypto_hash_sha256_update(&checksum->sha256, bytes, n_bytes);
    else if (checksum->kind == CHECKSUM_GIT)
        sha1_add(&checksum->sha1, bytes, n_bytes);
}

bool checksum_matches(struct checksum *checksum) {
    if (checksum->kind == CHECKSUM_NONE)
        return true;
    uint8_t digest[crypto_hash_sha256_BYTES];
    if (checksum->kind == CHECKSUM_SHA256)
        crypto_hash_sha256_final(&checksum->sha256, digest);
    else
        sha1_finish(&checksum->sha1, digest);
    char text[2 * sizeof digest + 1];
    hex_encode(digest, strlen(checksum->etag) / 2, text);
    return strcmp(text, checksum->etag) == 0;
}
