/* decimal: the numbers of a schema as they were written, so that bounds are exact. */
#pragma once

#include "grammar/expr.h"

/* Digits, without zeros at the outer ends. Zero has none, and is not negative. */
struct decimal {
    bool is_negative;
    const char *whole, *fraction;
    double real;  /* the nearest */
    bool is_real; /* it was written so that a parser makes `real` of it */
};

bool decimal_is_number(const json_t *value);
struct decimal decimal_of_json(struct draft *draft, const json_t *number);

/* The shortest that reads back as `real`. */
struct decimal decimal_of_real(struct draft *draft, double real);

/* All digits of the double that a parser makes of a large number; any other is as it was. */
struct decimal decimal_as_parsed(struct draft *draft, struct decimal number);

int decimal_compare(const struct decimal *a, const struct decimal *b);

/* As JSON. */
const char *decimal_text(struct draft *draft, const struct decimal *number);

static inline bool decimal_is_zero(const struct decimal *number) {
    return !number->whole[0] && !number->fraction[0];
}
