/* charset: sets of Unicode characters. Surrogates are in none. */
#pragma once

#include "grammar/draft.h"

enum {
    LAST_CHARACTER = 0x10ffff
};

struct char_range {
    uint32_t first, last;
};

typedef LIST_OF(struct char_range) range_list;

/* Its ranges ascend and do not touch. A zeroed struct is the empty set. */
struct charset {
    const struct char_range *ranges;
    size_t n_ranges;
};

extern const struct charset charset_all;

/* Takes ranges in any order. */
struct charset charset_of(struct draft *draft, const struct char_range *ranges, size_t n_ranges);
struct charset charset_range(struct draft *draft, uint32_t first, uint32_t last);

/* `pairs` is ASCII: the first and last character of each range, as in "azAZ__". */
struct charset charset_ascii(struct draft *draft, const char *pairs);

struct charset charset_invert(struct draft *draft, struct charset set);
void charset_append(struct draft *draft, range_list *list, struct charset set);

bool charset_has_range(struct charset set, uint32_t first, uint32_t last);

/* Adds each member's other cases. */
struct charset charset_fold_case(struct draft *draft, struct charset set);

/* The characters with a Unicode property, such as "Lu", "Letter" or "Script=Greek". Returns false
 * if there is no such property. */
bool charset_property(struct draft *draft, const char *name, struct charset *set);
