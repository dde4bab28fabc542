#include "jinja/collection.h"

#include <string.h>

/* Lengthens the list by `n_items`, which the caller fills in. */
static struct value *grow(struct run *run, struct value *list, size_t n_items) {
    struct block *block = list->block;
    size_t old_size = list->size, new_size = old_size + n_items;
    jinja_spend(run, n_items);
    if (!block || list->offset + old_size != block->used ||
        n_items > block->capacity - block->used) {
        jinja_spend(run, old_size / 2);
        block = jheap_alloc(run, new_size + old_size / 2 + 3, true);
        if (old_size)
            memcpy(block->data, jv_at(*list, 0), old_size * sizeof(struct value));
        list->block = block;
        list->offset = 0;
    }
    list->size = (uint32_t)new_size;
    block->used = list->offset + list->size;
    return jv_at(*list, old_size);
}

void jlist_add(struct run *run, struct value *list, struct value item) {
    *grow(run, list, 1) = item;
}

void jlist_extend(struct run *run, struct value *list, struct value items) {
    if (items.size)
        memcpy(grow(run, list, items.size), jv_at(items, 0), items.size * sizeof(struct value));
}

struct value jlist_pair(struct run *run, struct value first, struct value second) {
    struct value pair = jv_record(run, KIND_TUPLE, 2);
    *jv_at(pair, 0) = first;
    *jv_at(pair, 1) = second;
    return pair;
}

struct value jlist_as_pair(struct run *run, struct value iterable) {
    struct value items = jv_iterate(run, iterable);
    if (items.size != 2)
        jinja_fail(run, "expected two values, not %u", items.size);
    return items;
}

struct value jlist_reversed(struct run *run, struct value list) {
    struct value reversed = jv_empty(KIND_LIST);
    for (size_t i = list.size; i-- > 0;)
        jlist_add(run, &reversed, *jv_at(list, i));
    return reversed;
}

size_t jlist_find(struct run *run, struct value list, struct value item) {
    size_t at = 0;
    while (at < list.size && !jv_equal(run, *jv_at(list, at), item))
        at++;
    return at;
}

/* Merges two sorted runs of indices into `keys`. */
static void merge(struct run *run, struct value keys, bool descending, const struct value *from,
                  size_t n_left, size_t n_both, struct value *to) {
    enum order overtakes = descending ? ORDER_GREATER : ORDER_LESS;
    for (size_t left = 0, right = n_left, at = 0; at < n_both; at++) {
        bool take_right =
            left == n_left ||
            (right < n_both && jv_compare(run, *jv_at(keys, (size_t)from[right].integer),
                                          *jv_at(keys, (size_t)from[left].integer)) == overtakes);
        to[at] = from[take_right ? right++ : left++];
    }
}

struct value jlist_sorted(struct run *run, struct value items, struct value keys, bool descending) {
    size_t n_items = items.size;
    struct value sorted = jv_record(run, KIND_LIST, n_items);
    struct value spare = jv_record(run, KIND_LIST, n_items);
    for (size_t i = 0; i < n_items; i++)
        *jv_at(sorted, i) = jv_int((int64_t)i);
    for (size_t width = 1; width < n_items; width *= 2) {
        for (size_t at = 0; at < n_items; at += 2 * width)
            merge(run, keys, descending, jv_at(sorted, at), min_size(width, n_items - at),
                  min_size(2 * width, n_items - at), jv_at(spare, at));
        struct value merged = spare;
        spare = sorted;
        sorted = merged;
    }
    for (size_t i = 0; i < n_items; i++)
        *jv_at(sorted, i) = *jv_at(items, (size_t)jv_at(sorted, i)->integer);
    return sorted;
}

struct value *jdict_find(struct run *run, struct value dict, struct value key) {
    jinja_spend(run, dict.size / 16);
    for (size_t i = 0; i < dict.size; i += 2) {
        struct value *entry = jv_at(dict, i);
        /* Every variable and attribute is found here, and most names differ in length. */
        if (key.kind == KIND_STRING && entry->size != key.size)
            continue;
        if (jv_equal(run, *entry, key))
            return entry + 1;
    }
    return NULL;
}

void jdict_add(struct run *run, struct value *dict, struct value key, struct value value) {
    struct value *entry = grow(run, dict, 2);
    entry[0] = key;
    entry[1] = value;
}

void jdict_set(struct run *run, struct value *dict, struct value key, struct value value) {
    if (key.kind != KIND_STRING)
        jv_require_hashable(run, key);
    struct value *old = jdict_find(run, *dict, key);
    if (old)
        *old = value;
    else
        jdict_add(run, dict, key, value);
}

struct value jdict_view(struct run *run, struct value dict, enum flavour flavour) {
    struct value view = {.kind = KIND_VIEW, .flavour = flavour, .is_data = dict.is_data};
    for (size_t i = 0; i < jdict_size(dict); i++) {
        struct value key = jdict_key(dict, i), value = jdict_value(dict, i);
        if (flavour == FLAVOUR_ITEMS)
            jlist_add(run, &view, jlist_pair(run, key, value));
        else
            jlist_add(run, &view, flavour == FLAVOUR_KEYS ? key : value);
    }
    return view;
}

struct value jdict_sorted_items(struct run *run, struct value dict) {
    return jlist_sorted(run, jdict_view(run, dict, FLAVOUR_ITEMS),
                        jdict_view(run, dict, FLAVOUR_KEYS), false);
}
