/* byte_level: GPT-2's alphabet, which spells each byte as one printable character. */
#pragma once

#include "base/buf.h"

/* Appends the spelling of any bytes. */
void byte_level_encode(const char *bytes, size_t n_bytes, struct buf *out);

/* Appends the bytes that `text` spells, or else returns false and appends nothing. */
bool byte_level_decode(const char *text, size_t n_bytes, struct buf *out);
