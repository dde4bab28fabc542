/* codec: turns a page of the KV cache, as a device holds it, into a stored payload and back. The
 * payload depends only on the model and the cache's type; docs/kv-store.md describes it. Any thread
 * may use a codec. */
#pragma once

#include "engine/kv_layout.h"

struct codec {
    struct codec_field *fields;
    size_t n_fields;
    size_t page_bytes, payload_bytes;
};

/* Takes a zeroed struct, which must be freed whether or not this succeeds. */
isotile_status codec_init(struct codec *codec, struct kv_layout layout, enum kv_region region,
                          isotile_error *err);
/* For bytes that are stored as they are. */
isotile_status codec_init_plain(struct codec *codec, size_t n_bytes, isotile_error *err);
void codec_free(struct codec *codec);

/* `block` is the page's place in its sequence. Decoding leaves the page's padding as it is. */
void codec_encode(const struct codec *codec, size_t block, const void *page, void *payload);
void codec_decode(const struct codec *codec, const void *payload, void *page);
