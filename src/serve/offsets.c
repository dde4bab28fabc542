#include "serve/offsets.h"

#include "base/utf8.h"

static void add_byte(struct offsets *offsets, char byte) {
    int32_t code;
    size_t n = offsets->n_unfinished + 1;
    offsets->unfinished[n - 1] = byte;
    if (utf8_decode(offsets->unfinished, n, &code) < n) { /* it does not continue the character */
        offsets->unfinished[0] = byte;
        n = utf8_decode(offsets->unfinished, 1, &code);
    }
    offsets->n_characters += n == 1;
    offsets->n_unfinished = code == UTF8_TRUNCATED ? n : 0;
}

size_t offsets_add(struct offsets *offsets, const char *bytes, size_t n_bytes) {
    size_t offset = offsets->n_characters;
    for (size_t i = 0; i < n_bytes; i++) {
        add_byte(offsets, bytes[i]);
        offset = i == 0 ? offsets->n_characters - 1 : offset;
    }
    return offset;
}
