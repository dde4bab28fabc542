/* contents: makes new device memory read as 0xFF, at no cost for what is never read. A chunk is
 * filled when the first work that touches it is accepted, and so before any work runs on it. */
#pragma once

#include "space.h"

/* Readies a range for an access. One that overwrites all of it needs only its
 * surroundings filled. */
void contents_prepare(struct block *block, struct range range, bool is_overwritten);

/* Moves bytes and their NZ tags to another block, leaving unfilled what is unfilled. */
void contents_move(struct block *to, uintptr_t to_start, struct block *from, struct range range);

/* memset, which clears a long range of the space by giving its pages back. It needs no lock. */
void contents_set(void *bytes, int value, size_t n_bytes);
