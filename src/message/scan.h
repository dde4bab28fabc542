/* scan: looking for markup in text that is still arriving. */
#pragma once

#include "grammar/expr.h"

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

static inline struct span span_from(struct span text, size_t start) {
    return (struct span){text.bytes + start, text.n_bytes - start};
}
