/* fragment: a borrowed stretch of valid UTF-8 on its way through a tokenizer's stages. */
#pragma once

#include "base/error.h"

struct fragment {
    const char *text;
    size_t n_bytes;
    const uint8_t *is_data; /* NULL, or one entry for each byte */
    bool at_start;          /* it begins where the whole input begins */
};

static inline struct fragment fragment_slice(struct fragment whole, size_t start, size_t end) {
    return (struct fragment){.text = whole.text + start,
                             .n_bytes = end - start,
                             .is_data = whole.is_data ? whole.is_data + start : NULL,
                             .at_start = whole.at_start && start == 0};
}

/* Steps that each double a text would soon fill any memory. NFKD makes 11 bytes of one at most. */
enum {
    FRAGMENT_MOST_GROWTH = 32
};

static inline size_t fragment_most_bytes(struct fragment fragment) {
    return (fragment.n_bytes + 8) * FRAGMENT_MOST_GROWTH;
}

static inline isotile_status fragment_overgrown(const char *stage, isotile_error *err) {
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "the tokenizer's %s makes this text more than %d times as long; repair its "
                     "tokenizer.json",
                     stage, FRAGMENT_MOST_GROWTH);
}
