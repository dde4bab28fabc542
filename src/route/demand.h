/* demand: a request as the router weighs it: chains of hashes of its full blocks. The hashes are
 * the router's own, and keyed, so no client can make two collide. */
#pragma once

#include "base/hash.h"
#include "route/block_set.h"
#include "serve/relay.h"

struct demand_key {
    uint8_t bytes[crypto_shorthash_KEYBYTES];
};

/* A zeroed struct is no work. */
struct demand {
    struct chain {
        uint64_t *hashes;
        size_t n_hashes;
    } * chains;
    size_t n_chains, n_blocks; /* the second counts partial ones too */
    bool uses_cache;
};

/* A chain for each prompt. With `replies`, which has an entry for each choice, it goes on through
 * the prompt's first reply. Returns false without memory. */
bool demand_init(struct demand *demand, const struct plan *plan, const struct progress *replies,
                 size_t block_tokens, const struct demand_key *key, struct arena *arena);

size_t demand_overlap(const struct demand *demand, const struct block_set *set);
void demand_touch(const struct demand *demand, struct block_set *set);
