/* graft: mutations that leave JSON well formed, so that they reach the code behind its parser. */
#pragma once

#include "fuzz/fuzz.h"

/* Appends the host with one value dropped, made extreme, or taken from the donor. Returns false,
 * and appends nothing, unless both are objects or arrays. */
bool graft_json(struct part host, struct part donor, struct buf *out, uint64_t *seed);
