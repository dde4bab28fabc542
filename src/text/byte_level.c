#include "text/byte_level.h"

#include "base/utf8.h"

/* Printable Latin-1 spells itself. The other bytes (0x00 to 0x20, 0x7f to 0xa0, and 0xad) take the
 * characters from U+0100 on, in order. */
enum {
    LOW_CONTROLS = 0x100,
    HIGH_CONTROLS = 0x121,
    SOFT_HYPHEN = 0x143
};

static int32_t code_of_byte(uint8_t byte) {
    if (byte <= 0x20)
        return LOW_CONTROLS + byte;
    if (byte >= 0x7f && byte <= 0xa0)
        return HIGH_CONTROLS + byte - 0x7f;
    return byte == 0xad ? SOFT_HYPHEN : byte;
}

static uint8_t byte_of_code(int32_t code) {
    if (code >= HIGH_CONTROLS)
        return code == SOFT_HYPHEN ? 0xad : (uint8_t)(code - HIGH_CONTROLS + 0x7f);
    return (uint8_t)code;
}

void byte_level_encode(const char *bytes, size_t n_bytes, struct buf *out) {
    char *next = buf_extend(out, 2 * n_bytes);
    if (!next)
        return;
    for (size_t i = 0; i < n_bytes; i++) {
        int32_t code = code_of_byte((uint8_t)bytes[i]);
        if (code >= 0x80)
            *next++ = (char)(0xc0 | code >> 6);
        *next++ = (char)(code >= 0x80 ? 0x80 | (code & 0x3f) : code);
    }
    buf_truncate(out, (size_t)(next - out->data));
}

bool byte_level_decode(const char *text, size_t n_bytes, struct buf *out) {
    size_t old_size = out->size;
    char *next = buf_extend(out, n_bytes);
    if (!next)
        return false;
    for (size_t at = 0; at < n_bytes;) {
        int32_t code = (uint8_t)text[at];
        at += code < 0x80 ? 1 : utf8_decode(text + at, n_bytes - at, &code);
        if (code_of_byte(byte_of_code(code)) != code) {
            buf_truncate(out, old_size);
            return false;
        }
        *next++ = (char)byte_of_code(code);
    }
    buf_truncate(out, (size_t)(next - out->data));
    return true;
}
