/* onig: a regular expression in Oniguruma's dialect, which tokenizer.json uses, rewritten for
 * PCRE2. What it cannot rewrite with the same meaning it refuses by name. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Appends a pattern for PCRE2's UTF and multiline modes. With `list_recent`, character properties
 * also list the characters that an older PCRE2 does not know, which makes matching slower. */
isotile_status onig_translate(const char *source, size_t n_bytes, bool list_recent, struct buf *out,
                              isotile_error *err);
