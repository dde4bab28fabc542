/* A hash table in a program's arena. Its slots never move. */
#include "tile/ir/ir.h"

#include <string.h>

struct tile_entry {
    struct tile_entry *next;
    void *value;
    uint64_t hash;
    size_t n_bytes;
    char key[];
};

static void link_entry(struct tile_map *map, struct tile_entry *entry) {
    entry->next = map->buckets[entry->hash % map->n_buckets];
    map->buckets[entry->hash % map->n_buckets] = entry;
}

static void grow(struct tile_program *program, struct tile_map *map) {
    struct tile_map old = *map;
    map->n_buckets = 2 * old.n_buckets + 15;
    map->buckets = TILE_NEW(program, struct tile_entry *, map->n_buckets);
    for (size_t i = 0; i < old.n_buckets; i++) {
        for (struct tile_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(map, entry);
        }
    }
}

void **tile_map_slot(struct tile_program *program, struct tile_map *map, const void *key,
                     size_t n_bytes) {
    uint64_t hash = 0xcbf29ce484222325u; /* FNV-1a */
    for (size_t i = 0; i < n_bytes; i++)
        hash = (hash ^ ((const uint8_t *)key)[i]) * 0x100000001b3u;
    if (map->n_entries == map->n_buckets)
        grow(program, map);
    struct tile_entry *entry = map->buckets[hash % map->n_buckets];
    while (entry && (entry->n_bytes != n_bytes || memcmp(entry->key, key, n_bytes) != 0))
        entry = entry->next;
    if (!entry) {
        entry = tile_allocate(program, 1, sizeof *entry + n_bytes);
        entry->hash = hash;
        entry->n_bytes = n_bytes;
        memcpy(entry->key, key, n_bytes);
        link_entry(map, entry);
        map->n_entries++;
    }
    return &entry->value;
}
