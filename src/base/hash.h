/* hash: a 256-bit content digest (BLAKE2b) over a sequence of fields, and hexadecimal text. */
#pragma once

#include "base/util.h"

#include <sodium.h>

enum {
    DIGEST_BYTES = 32
};

struct digest {
    uint8_t bytes[DIGEST_BYTES];
};

/* Needs 64-byte alignment: keep it on the stack. */
struct hasher {
    crypto_generichash_state state;
};

void hasher_init(struct hasher *hasher);
void hasher_add(struct hasher *hasher, const void *bytes, size_t n_bytes);
void hasher_add_u64(struct hasher *hasher, uint64_t value);

/* Adds the length and then the bytes, so that neighbouring fields cannot run into each other. */
void hasher_add_field(struct hasher *hasher, const void *bytes, size_t n_bytes);

struct digest hasher_finish(struct hasher *hasher);

/* Writes 2 * n_bytes lower-case digits and a NUL. */
void hex_encode(const void *bytes, size_t n_bytes, char *text);

/* The same for at most DIGEST_BYTES random bytes. */
void hex_random(size_t n_bytes, char *text);
