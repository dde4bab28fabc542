/* json_out: appends JSON to a buffer, in order, with commas where they belong. Jansson cannot do
 * this job: it has no integers from 2^63 up, which seeds can be, and it refuses broken UTF-8.
 *
 * `key` is one of the program's own words, or NULL for a value outside an object. Close objects and
 * arrays by appending the bracket. */
#pragma once

#include "base/buf.h"

/* Begins a member or an element, whose value the caller appends. */
void json_out_key(struct buf *out, const char *key);

/* `bracket` is '{' or '['. */
void json_out_begin(struct buf *out, const char *key, char bracket);

/* `json` is a value, such as null. */
void json_out_raw(struct buf *out, const char *key, const char *json);

void json_out_count(struct buf *out, const char *key, uint64_t value);
void json_out_integer(struct buf *out, const char *key, int64_t value);

/* It reads back exactly, also as the float that it was. One that is not finite is null. */
void json_out_real(struct buf *out, const char *key, double value);

/* Broken UTF-8 becomes U+FFFD, and a NULL string null. */
void json_out_text(struct buf *out, const char *key, const char *text, size_t n_bytes);
void json_out_string(struct buf *out, const char *key, const char *text);

/* A string of `prefix`, which needs no escapes, and the bytes in Base64. */
void json_out_base64(struct buf *out, const char *key, const char *prefix, const void *bytes,
                     size_t n_bytes);

void json_out_tokens(struct buf *out, const char *key, const int32_t *tokens, size_t n_tokens);

/* Appends the text that was gathered in another buffer, and empties that. */
void json_out_move_text(struct buf *out, const char *key, struct buf *text);

/* These append an array of the elements that were gathered in another buffer. The second empties
 * that. */
void json_out_array(struct buf *out, const char *key, const struct buf *elements);
void json_out_move_array(struct buf *out, const char *key, struct buf *elements);
