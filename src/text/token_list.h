/* token_list: a growing array of token ids. A zeroed struct is empty. The owner frees `ids`. */
#pragma once

#include "base/buf.h"

struct token_list {
    int32_t *ids;
    size_t n_ids, capacity;
};

/* Returns false if memory runs out. */
static inline bool token_list_push(struct token_list *list, int32_t id) {
    if (list->n_ids == list->capacity && !ARRAY_RESERVE(list->ids, list->capacity, list->n_ids + 1))
        return false;
    list->ids[list->n_ids++] = id;
    return true;
}

static inline bool token_list_has(const struct token_list *list, int32_t id) {
    for (size_t i = 0; i < list->n_ids; i++)
        if (list->ids[i] == id)
            return true;
    return false;
}
