/* saved_text: what editors and shells add to a text as they save it, and which is no part of it.
 * `name` is for messages. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* The length of a UTF-8 byte order mark at the start: 3 or 0. */
size_t saved_text_mark_bytes(const char *text, size_t n_bytes);

/* The same for a string, which may be NULL. Returns what follows the mark. */
const char *saved_text_skip_mark(const char *text);

/* Refuses UTF-16 and UTF-32 by name. */
isotile_status saved_text_check_width(const char *text, size_t n_bytes, const char *name,
                                      isotile_error *err);

/* Refuses those, and any other text that is not UTF-8 with the place of its first wrong byte. */
isotile_status saved_text_check_utf8(const char *text, size_t n_bytes, const char *name,
                                     isotile_error *err);

/* From `start` on, drops a byte order mark and makes each line end in LF alone. A CR is a line's
 * end before an LF, or in a text that has no LF. */
void saved_text_clean(struct buf *text, size_t start);

/* Refuses a key or password that has a byte order mark or a line's end, as `$(cat FILE)` leaves
 * them. It may be NULL, and is never quoted. */
isotile_status saved_text_check_secret(const char *secret, const char *name, isotile_error *err);
