/* ranges: a set of addresses, as sorted ranges that do not touch. A zeroed struct is empty. A range
 * includes its start and not its end. A change that runs out of memory returns false and does
 * nothing. */
#pragma once

#include "base/util.h"

struct range {
    uintptr_t start, end;
};

struct ranges {
    struct range *items;
    size_t n, capacity;
};

bool ranges_add(struct ranges *set, struct range range);
bool ranges_remove(struct ranges *set, struct range range);
void ranges_free(struct ranges *set);

/* Finds the first part of `range` that is in the set. */
bool ranges_first_within(const struct ranges *set, struct range range, struct range *part);

bool ranges_cover(const struct ranges *set, struct range range);
