/* print: results on standard output, and notes on standard error. Nothing is buffered, so a write
 * that fails is known at once. A reader that has gone away gives ISOTILE_ERR_CANCELLED. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

isotile_status print_bytes(const char *bytes, size_t n_bytes, isotile_error *err);

/* Prints and frees the buffer. */
isotile_status print_buf(struct buf *text, isotile_error *err);

/* The same for a JSON object that lacks its closing brace, which comes with a line break. */
isotile_status print_object(struct buf *json, isotile_error *err);

/* For text that a model or its files chose. A terminal gets control characters other than line
 * feed and tab spelled out, since they could drive it. Anything else gets the exact bytes. */
isotile_status print_untrusted(const char *text, size_t n_bytes, isotile_error *err);

/* One line on standard error, cleaned like an error message. */
void print_note(const char *format, ...) PRINTF_LIKE(1, 2);
