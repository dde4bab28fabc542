/* distinct: keys that are sure to differ, for `minProperties`.
 *
 * No grammar can compare two keys. It can hash each into one of a few buckets, note in its register
 * which are taken, and let a key end only in a free one. So a key that merely collides has to be
 * written a little otherwise. */
#pragma once

#include "grammar/dfa.h"

enum {
    KEY_BUCKETS = 31
};

struct hashed_keys {
    struct dfa dfa;
    uint32_t *bucket;    /* of each state */
    uint32_t *reachable; /* for each state, a bit for each bucket that a key can still end in */
};

struct hashed_keys hashed_keys_of(struct draft *draft, struct dfa keys);

/* A key in a free bucket, and then `rest`. It must end a rule, and so must all that shares its
 * register. */
struct expr *hashed_key_expr(struct draft *draft, const struct hashed_keys *keys,
                             enum spelling spelling, struct expr *rest);
