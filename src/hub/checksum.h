/* checksum: checks a file against its ETag on the hub, which is the SHA-256 of a large file and
 * git's SHA-1 of a small one. A mirror may give an ETag of another form, which any bytes match. */
#pragma once

#include "base/util.h"

#include <sodium.h>

struct sha1 {
    uint32_t state[5];
    uint64_t n_bytes;
    uint8_t block[64];
};

struct checksum {
    const char *etag; /* borrowed */
    enum {
        CHECKSUM_NONE,
        CHECKSUM_GIT,
        CHECKSUM_SHA256
    } kind;
    union {
        struct sha1 sha1;
        crypto_hash_sha256_state sha256;
    };
};

void checksum_start(struct checksum *checksum, const char *etag, uint64_t size_bytes);
void checksum_add(struct checksum *checksum, const void *bytes, size_t n_bytes);

/* Ends the sum. */
bool checksum_matches(struct checksum *checksum);
