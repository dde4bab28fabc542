/* report: writes the JSON that commands print into a buffer, in order.
 * Jansson cannot do this job: it has no integers from 2^63 up, which seeds can be. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Begins a member, and the object too if the buffer is empty. A value must follow. */
void report_key(struct buf *out, const char *key);

void report_count(struct buf *out, const char *key, uint64_t value);
void report_real(struct buf *out, const char *key, double value);
void report_text(struct buf *out, const char *key, const char *text, size_t n_bytes);
void report_string(struct buf *out, const char *key, const char *text);

/* Bare arrays. */
void report_tokens(struct buf *out, const int32_t *tokens, size_t n_tokens);
void report_floats(struct buf *out, const float *values, size_t n_values);

/* Ends the object, prints it as one line and frees the buffer. */
isotile_status report_print(struct buf *out, isotile_error *err);
