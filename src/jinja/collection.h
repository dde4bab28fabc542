/* collection: building and searching lists and dicts. Tuples are built as lists are. */
#pragma once

#include "jinja/run.h"

void jlist_add(struct run *run, struct value *list, struct value item);
void jlist_extend(struct run *run, struct value *list, struct value items);
struct value jlist_pair(struct run *run, struct value first, struct value second);
struct value jlist_reversed(struct run *run, struct value list);

/* Takes the first item off a view of a list that has one. */
static inline struct value jlist_take(struct value *list) {
    struct value first = *jv_at(*list, 0);
    *list = jv_part(*list, 1, list->size);
    return first;
}

/* The items of something iterable, which must be two. */
struct value jlist_as_pair(struct run *run, struct value iterable);

/* The index of the first equal item, or the list's size. */
size_t jlist_find(struct run *run, struct value list, struct value item);

/* The items in the order of their keys, which are a list of the same size. The sort is stable in
 * both directions. */
struct value jlist_sorted(struct run *run, struct value items, struct value keys, bool descending);

static inline size_t jdict_size(struct value dict) {
    return dict.size / 2;
}

static inline struct value jdict_key(struct value dict, size_t index) {
    return *jv_at(dict, 2 * index);
}

static inline struct value jdict_value(struct value dict, size_t index) {
    return *jv_at(dict, 2 * index + 1);
}

/* The value under `key`, or NULL. The search is linear: a chat's dicts have a handful of keys. */
struct value *jdict_find(struct run *run, struct value dict, struct value key);

/* These two write in place, so `dict` must be one that no template holds yet. jdict_add is for a
 * key known to be new. */
void jdict_set(struct run *run, struct value *dict, struct value key, struct value value);
void jdict_add(struct run *run, struct value *dict, struct value key, struct value value);

/* `flavour` chooses keys, values or items. */
struct value jdict_view(struct run *run, struct value dict, enum flavour flavour);

/* The (key, value) pairs in the order of the keys. */
struct value jdict_sorted_items(struct run *run, struct value dict);
