/* mutate: seeded damage to the text of a program. */
#pragma once

#include "base/buf.h"

/* Mostly puts like for like, so that many texts get past the parser. */
void mutate(struct buf *text, uint64_t *seed);
