#include "ranges.h"

#include "base/buf.h"

#include <stdlib.h>
#include <string.h>

/* The index of the first range that ends after `address`. */
static size_t first_ending_after(const struct ranges *set, uintptr_t address) {
    size_t low = 0, high = set->n;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Replaces the items from `first` to before `end`. */
static bool splice(struct ranges *set, size_t first, size_t end, const struct range *items,
                   size_t n_items) {
    size_t n_after = set->n - end;
    if (!ARRAY_RESERVE(set->items, set->capacity, first + n_items + n_after))
        return false;
    memmove(set->items + first + n_items, set->items + end, n_after * sizeof *items);
    memcpy(set->items + first, items, n_items * sizeof *items);
    set->n = first + n_items + n_after;
    return true;
}

bool ranges_add(struct ranges *set, struct range range) {
    size_t first = range.start ? first_ending_after(set, range.start - 1) : 0, end = first;
    for (; end < set->n && set->items[end].start <= range.end; end++) {
        range.start = min_size(range.start, set->items[end].start);
        range.end = max_size(range.end, set->items[end].end);
    }
    return splice(set, first, end, &range, 1);
}

bool ranges_remove(struct ranges *set, struct range range) {
    size_t first = first_ending_after(set, range.start), end = first, n_kept = 0;
    while (end < set->n && set->items[end].start < range.end)
        end++;
    if (end == first)
        return true;
    struct range kept[2];
    if (set->items[first].start < range.start)
        kept[n_kept++] = (struct range){set->items[first].start, range.start};
    if (set->items[end - 1].end > range.end)
        kept[n_kept++] = (struct range){range.end, set->items[end - 1].end};
    return splice(set, first, end, kept, n_kept);
}

void ranges_free(struct ranges *set) {
    free(set->items);
    *set = (struct ranges){0};
}

bool ranges_first_within(const struct ranges *set, struct range range, struct range *part) {
    size_t i = first_ending_after(set, range.start);
    if (i == set->n)
        return false;
    part->start = max_size(set->items[i].start, range.start);
    part->end = min_size(set->items[i].end, range.end);
    return part->start < part->end;
}

bool ranges_cover(const struct ranges *set, struct range range) {
    struct range part;
    return ranges_first_within(set, range, &part) && part.start == range.start &&
           part.end == range.end;
}
