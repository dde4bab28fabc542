#include "grammar/charset.h"

#include <stdlib.h>
#include <utf8proc.h>

enum {
    FIRST_SURROGATE = 0xd800,
    LAST_SURROGATE = 0xdfff,
    LAST_CASED = 0x1ffff
};

static const struct char_range all_ranges[] = {{0, FIRST_SURROGATE - 1},
                                               {LAST_SURROGATE + 1, LAST_CHARACTER}};
const struct charset charset_all = {all_ranges, COUNT_OF(all_ranges)};

static int compare_ranges(const void *a, const void *b) {
    const struct char_range *left = a, *right = b;
    return (left->first > right->first) - (left->first < right->first);
}

struct charset charset_of(struct draft *draft, const struct char_range *ranges, size_t n_ranges) {
    range_list pieces = {0};
    for (size_t i = 0; i < n_ranges; i++) {
        for (size_t j = 0; j < COUNT_OF(all_ranges); j++) {
            struct char_range piece = {(uint32_t)max_size(ranges[i].first, all_ranges[j].first),
                                       (uint32_t)min_size(ranges[i].last, all_ranges[j].last)};
            if (piece.first <= piece.last)
                LIST_PUSH(draft, pieces, piece);
        }
    }
    if (pieces.n == 0)
        return (struct charset){0};
    draft_spend(draft, 8 * pieces.n);
    qsort(pieces.items, pieces.n, sizeof *pieces.items, compare_ranges);
    struct char_range *open = pieces.items;
    for (const struct char_range *next = open + 1; next < pieces.items + pieces.n; next++) {
        if (next->first > open->last + 1)
            *++open = *next;
        else if (next->last > open->last)
            open->last = next->last;
    }
    return (struct charset){pieces.items, (size_t)(open - pieces.items) + 1};
}

struct charset charset_range(struct draft *draft, uint32_t first, uint32_t last) {
    return charset_of(draft, &(struct char_range){first, last}, 1);
}

struct charset charset_ascii(struct draft *draft, const char *pairs) {
    range_list list = {0};
    for (; *pairs; pairs += 2)
        LIST_PUSH(draft, list, {(uint8_t)pairs[0], (uint8_t)pairs[1]});
    return charset_of(draft, list.items, list.n);
}

struct charset charset_invert(struct draft *draft, struct charset set) {
    range_list gaps = {0};
    uint32_t next = 0;
    for (size_t i = 0; i < set.n_ranges; next = set.ranges[i++].last + 1)
        if (set.ranges[i].first > next)
            LIST_PUSH(draft, gaps, {next, set.ranges[i].first - 1});
    LIST_PUSH(draft, gaps, {next, LAST_CHARACTER});
    return charset_of(draft, gaps.items, gaps.n);
}

void charset_append(struct draft *draft, range_list *list, struct charset set) {
    for (size_t i = 0; i < set.n_ranges; i++)
        LIST_PUSH(draft, *list, set.ranges[i]);
}

bool charset_has_range(struct charset set, uint32_t first, uint32_t last) {
    size_t low = 0, high = set.n_ranges;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set.ranges[middle].last < first)
            low = middle + 1;
        else
            high = middle;
    }
    return low < set.n_ranges && set.ranges[low].first <= first && last <= set.ranges[low].last;
}

/* No case leads across the end of ASCII, as that of the Kelvin sign would. */
struct charset charset_fold_case(struct draft *draft, struct charset set) {
    range_list list = {0};
    charset_append(draft, &list, set);
    for (size_t i = 0; i < set.n_ranges; i++) {
        for (uint32_t c = set.ranges[i].first; c <= min_size(set.ranges[i].last, LAST_CASED); c++) {
            uint32_t cases[] = {(uint32_t)utf8proc_tolower((int32_t)c),
                                (uint32_t)utf8proc_toupper((int32_t)c)};
            draft_spend(draft, 4);
            for (size_t j = 0; j < COUNT_OF(cases); j++)
                if (cases[j] != c && (cases[j] < 0x80) == (c < 0x80))
                    LIST_PUSH(draft, list, {cases[j], cases[j]});
        }
    }
    return charset_of(draft, list.items, list.n);
}
