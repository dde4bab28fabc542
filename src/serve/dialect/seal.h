/* seal: a thought as the opaque string that clients keep for a server without state, and send back:
 * a `signature`, or `encrypted_content`. It is Base64 behind a version, and hides nothing. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

void seal_write(struct buf *out, const char *key, const struct buf *thought);

/* Appends the thought, or nothing if the value is not a seal of ours. */
void seal_read(const json_t *seal, struct buf *thought);
