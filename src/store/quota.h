/* quota: keeps a store's folder within its size, by removing the objects that were used longest
 * ago. It touches only files that have an object's name. One thread at a time.
 *
 * Other processes write there too, so it measures the folder again after each small share of the
 * quota that it has written itself. */
#pragma once

#include "base/util.h"

struct quota {
    const char *folder;
    uint64_t most_bytes;
    uint64_t found_bytes, written_bytes; /* at the last measuring, and since */
    bool is_measured;
};

/* What is left after an eviction. */
static inline uint64_t quota_low_mark(const struct quota *quota) {
    return quota->most_bytes / 100 * 85;
}

/* Makes room for an object that is about to be written. */
void quota_admit(struct quota *quota, size_t n_bytes);
