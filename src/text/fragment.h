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
