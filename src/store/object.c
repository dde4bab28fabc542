#include "store/object.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "objects and keys are little-endian");

struct header {
    char magic[8];
    uint32_t version, header_bytes;
    uint64_t payload_bytes, reserved;
    struct digest key;
    char suffix[STORE_SUFFIX_BYTES];
    struct digest checksum; /* of all before it, and then the payload */
};

_Static_assert(sizeof(struct header) == OBJECT_HEADER_BYTES, "the header has no padding");

static struct header header_for(const struct store_item *item) {
    struct header header = {{'I', 'S', 'O', 'T', 'I', 'L', 'K', 'V'},
                            OBJECT_VERSION,
                            OBJECT_HEADER_BYTES,
                            item->n_bytes - OBJECT_HEADER_BYTES,
                            .key = item->key};
    memcpy(header.suffix, item->suffix, strlen(item->suffix) + 1);
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add(&hasher, &header, offsetof(struct header, checksum));
    hasher_add(&hasher, object_payload(item), header.payload_bytes);
    header.checksum = hasher_finish(&hasher);
    return header;
}

void object_seal(const struct store_item *item) {
    struct header header = header_for(item);
    memcpy(item->bytes, &header, sizeof header);
}

bool object_is_sound(const struct store_item *item) {
    struct header header = header_for(item);
    return memcmp(item->bytes, &header, sizeof header) == 0;
}
