#include "route/demand.h"

#include <string.h>

static uint64_t hash_bytes(const void *bytes, size_t n_bytes, const struct demand_key *key) {
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, bytes, n_bytes, key->bytes);
    return hash;
}

static bool hash_chain(struct chain *chain, uint64_t hash, isotile_tokens prompt,
                       isotile_tokens reply, size_t block_tokens, const struct demand_key *key,
                       struct arena *arena) {
    size_t n_before = sizeof hash / sizeof(int32_t);
    chain->n_hashes = (prompt.n_ids + reply.n_ids) / block_tokens;
    chain->hashes = arena_array(arena, chain->n_hashes + 1, sizeof *chain->hashes);
    int32_t *block = arena_array(arena, n_before + block_tokens, sizeof *block);
    if (!chain->hashes || !block)
        return false;
    for (size_t i = 0, at = 0; i < chain->n_hashes; i++, at += block_tokens) {
        memcpy(block, &hash, sizeof hash);
        size_t n_own = min_size(block_tokens, prompt.n_ids - min_size(at, prompt.n_ids));
        if (n_own > 0)
            memcpy(block + n_before, prompt.ids + at, n_own * sizeof *block);
        if (n_own < block_tokens && reply.ids)
            memcpy(block + n_before + n_own, reply.ids + (at + n_own - prompt.n_ids),
                   (block_tokens - n_own) * sizeof *block);
        chain->hashes[i] = hash = hash_bytes(block, (n_before + block_tokens) * sizeof *block, key);
    }
    return true;
}

bool demand_init(struct demand *demand, const struct plan *plan, const struct progress *replies,
                 size_t block_tokens, const struct demand_key *key, struct arena *arena) {
    uint64_t root = plan->salt ? hash_bytes(plan->salt, strlen(plan->salt), key) : 0;
    *demand = (struct demand){arena_array(arena, plan->n_prompts, sizeof *demand->chains),
                              .uses_cache = plan->uses_cache};
    for (size_t p = 0; demand->chains && p < plan->n_prompts; demand->n_chains = ++p) {
        isotile_tokens reply = replies ? replies[p * plan->n_choices].tokens : (isotile_tokens){0};
        if (!hash_chain(&demand->chains[p], root, plan->prompts[p], reply, block_tokens, key,
                        arena))
            return false;
        demand->n_blocks +=
            div_up(plan->prompts[p].n_ids + reply.n_ids, block_tokens) + plan->n_choices - 1;
    }
    return demand->chains;
}

size_t demand_overlap(const struct demand *demand, const struct block_set *set) {
    size_t n = 0;
    for (size_t i = 0; demand->uses_cache && i < demand->n_chains; i++)
        n += block_set_match(set, demand->chains[i].hashes, demand->chains[i].n_hashes);
    return n;
}

void demand_touch(const struct demand *demand, struct block_set *set) {
    for (size_t i = 0; i < demand->n_chains; i++)
        block_set_touch(set, demand->chains[i].hashes, demand->chains[i].n_hashes);
}
