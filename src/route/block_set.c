#include "route/block_set.h"

#include <stdlib.h>

enum {
    MAX_BLOCKS = 1 << 22
};

struct block_node {
    uint64_t hash;
    uint32_t older, newer, same_bucket;
};

void block_set_free(struct block_set *set) {
    free(set->nodes);
    free(set->buckets);
    *set = (struct block_set){0};
}

void block_set_reset(struct block_set *set, size_t capacity) {
    block_set_free(set);
    capacity = min_size(capacity, MAX_BLOCKS);
    set->nodes = calloc(capacity + 1, sizeof *set->nodes);
    set->buckets = calloc(capacity + 1, sizeof *set->buckets);
    set->capacity = set->nodes && set->buckets ? capacity : 0;
}

/* The link to the node with this hash, or else the 0 at the end of its bucket. */
static uint32_t *find_link(const struct block_set *set, uint64_t hash) {
    uint32_t *link = &set->buckets[hash % set->capacity];
    while (*link && set->nodes[*link].hash != hash)
        link = &set->nodes[*link].same_bucket;
    return link;
}

size_t block_set_match(const struct block_set *set, const uint64_t *hashes, size_t n_hashes) {
    size_t n = 0;
    while (set->capacity > 0 && n < n_hashes && *find_link(set, hashes[n]))
        n++;
    return n;
}

static void leave_ring(struct block_node *nodes, uint32_t index) {
    nodes[nodes[index].older].newer = nodes[index].newer;
    nodes[nodes[index].newer].older = nodes[index].older;
}

static uint32_t take_node(struct block_set *set) {
    if (set->n_blocks < set->capacity)
        return (uint32_t)++set->n_blocks;
    uint32_t oldest = set->nodes->newer;
    *find_link(set, set->nodes[oldest].hash) = set->nodes[oldest].same_bucket;
    leave_ring(set->nodes, oldest);
    return oldest;
}

void block_set_touch(struct block_set *set, const uint64_t *hashes, size_t n_hashes) {
    struct block_node *nodes = set->nodes;
    for (size_t i = min_size(n_hashes, set->capacity); i-- > 0;) {
        uint32_t index = *find_link(set, hashes[i]);
        if (index) {
            leave_ring(nodes, index);
        } else {
            index = take_node(set);
            nodes[index] = (struct block_node){hashes[i]};
            *find_link(set, hashes[i]) = index;
        }
        nodes[index].older = nodes->older;
        nodes[index].newer = 0;
        nodes[nodes->older].newer = index;
        nodes->older = index;
    }
}
