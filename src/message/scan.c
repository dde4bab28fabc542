#include "message/scan.h"

#include "base/json_out.h"
#include "message/call_format.h"

#include <string.h>

static bool is_gap(char byte) {
    return byte == ' ' || byte == '\n';
}

enum scan_match scan_pattern(struct span text, const char *pattern) {
    for (size_t at = 0; *pattern && *pattern != '!'; pattern++) {
        for (size_t n = 0; is_gap(*pattern) && n < MOST_PATTERN_SPACES && at < text.n_bytes; n++)
            at += is_gap(text.bytes[at]);
        if (is_gap(*pattern))
            continue;
        if (at == text.n_bytes)
            return SCAN_MAYBE;
        if (text.bytes[at++] != *pattern)
            return SCAN_NO;
    }
    return SCAN_YES;
}

size_t scan_find(struct span text, const char *word, bool *is_found) {
    size_t n_word = strlen(word), at = 0;
    while (at < text.n_bytes &&
           memcmp(text.bytes + at, word, min_size(n_word, text.n_bytes - at)) != 0)
        at++;
    *is_found = text.n_bytes - at >= n_word;
    return at;
}

void append_escaped(struct buf *json, struct span text) {
    struct buf quoted = {0};
    json_out_text(&quoted, NULL, text.bytes, text.n_bytes);
    json->failed |= quoted.failed;
    if (!quoted.failed)
        buf_append(json, quoted.data + 1, quoted.size - 2);
    buf_free(&quoted);
}
