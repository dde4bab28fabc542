/* object: the header before each stored payload, which shows whether it is whole and is the one
 * that was asked for. docs/kv-store.md has the format. */
#pragma once

#include "store/store.h"

enum {
    OBJECT_VERSION = 1,
    OBJECT_HEADER_BYTES = 128
};

static inline void *object_payload(const struct store_item *item) {
    return (char *)item->bytes + OBJECT_HEADER_BYTES;
}

/* Writes the header of an item whose payload is in place. */
void object_seal(const struct store_item *item);

bool object_is_sound(const struct store_item *item);
