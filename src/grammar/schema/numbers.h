/* numbers: the JSON numbers within a range.
 *
 * Their digits are limited, so that a model cannot write one for ever: 64 before the point and 20
 * after it, or more if a bound needs that. Each stays within the range also when what has a
 * point or an exponent, in it or in a bound, is read as a double. */
#pragma once

#include "grammar/dfa.h"
#include "grammar/schema/decimal.h"

struct bound {
    bool is_set, is_exclusive;
    struct decimal value;
};

/* Multiples count in sixteenths, which both decimal and binary fractions hold exactly. */
enum {
    STEPS_PER_UNIT = 16,
    LARGEST_MULTIPLE = 1024,
    MOST_BOUND_DIGITS = 400
};

/* A zeroed struct is all numbers. */
struct number_range {
    struct bound low, high;
    uint64_t multiple; /* 0: none; it stops growing at a size that no automaton can have */
};

/* Narrows a range to what the other one holds too. */
void number_range_intersect(struct number_range *range, const struct number_range *other);

bool number_range_has(const struct number_range *range, const struct decimal *number);

/* Whether its bounds leave room for an integer, and for a number that is none. */
bool number_bounds_allow_integer(struct draft *draft, const struct number_range *range);
bool number_bounds_allow_fraction(const struct number_range *range);

/* Its numbers that are written without an exponent. */
struct dfa number_dfa(struct draft *draft, const struct number_range *range, bool is_integer);

struct expr *number_expr(struct draft *draft, const struct number_range *range, bool is_integer);
