/* scan: looking for markup in text that is still arriving. */
#pragma once

#include "base/buf.h"
#include "grammar/expr.h"

#include <string.h>

enum scan_match {
    SCAN_NO,
    SCAN_MAYBE, /* the text ends first */
    SCAN_YES
};

/* Whether the text begins with a pattern of message/call_format.h up to its `!`, before which
 * nothing may be optional. */
enum scan_match scan_pattern(struct span text, const char *pattern);

/* Where the word first occurs or, with `*is_found` false, where it may yet turn out to. */
size_t scan_find(struct span text, const char *word, bool *is_found);

/* Appends text as it stands within a JSON string. */
void append_escaped(struct buf *json, struct span text);

static inline struct span span_of(const char *text) {
    return (struct span){text, strlen(text)};
}

static inline bool span_ends_with(struct span text, struct span end) {
    return text.n_bytes >= end.n_bytes &&
           (!end.n_bytes ||
            memcmp(text.bytes + text.n_bytes - end.n_bytes, end.bytes, end.n_bytes) == 0);
}

static inline bool span_is(struct span text, const char *word) {
    return text.n_bytes == strlen(word) && span_ends_with(text, span_of(word));
}

static inline struct span span_from(struct span text, size_t start) {
    return (struct span){text.bytes + start, text.n_bytes - start};
}
