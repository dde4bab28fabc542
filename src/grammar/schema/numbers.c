#include "grammar/schema/numbers.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    WHOLE_DIGITS = 64,
    FRACTION_DIGITS = 20,
    EXACT_DIGITS = DBL_DIG, /* with more, a double loses the fraction */
    MULTIPLE_DECIMALS = 4,  /* of a sixteenth */
    STEP_IN_DECIMALS = 10000 / STEPS_PER_UNIT,
    LOWEST_EXPONENT = -323,
    HIGHEST_EXPONENT = DBL_MAX_10_EXP - 1
};

#define LARGEST_COMMON_MULTIPLE ((uint64_t)1 << 48)

static const struct decimal zero = {false, "", ""};

/* ---- Ranges ---- */

/* `side` is 1 for a lower bound and -1 for an upper one. */
static bool is_within(const struct bound *bound, int side, const struct decimal *number) {
    int order = bound->is_set ? side * decimal_compare(number, &bound->value) : 1;
    return order > 0 || (order == 0 && !bound->is_exclusive);
}

static void tighten(struct bound *bound, int side, const struct bound *other) {
    if (other->is_set && is_within(bound, side, &other->value))
        *bound = *other;
}

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

void number_range_intersect(struct number_range *range, const struct number_range *other) {
    tighten(&range->low, 1, &other->low);
    tighten(&range->high, -1, &other->high);
    uint64_t a = range->multiple, b = other->multiple;
    range->multiple =
        a && b ? min_size(a / common_divisor(a, b) * b, LARGEST_COMMON_MULTIPLE) : a + b;
}

/* By its digits, since a double has lost the last ones of a large integer. */
static bool is_multiple(const struct decimal *number, uint64_t multiple) {
    size_t n_decimals = strlen(number->fraction);
    if (n_decimals > MULTIPLE_DECIMALS || multiple == LARGEST_COMMON_MULTIPLE)
        return decimal_is_zero(number);
    uint64_t remainder = 0, fraction = 0;
    for (const char *digit = number->whole; *digit; digit++)
        remainder = (10 * remainder + (uint64_t)(*digit - '0')) % multiple;
    for (size_t i = 0; i < MULTIPLE_DECIMALS; i++)
        fraction = 10 * fraction + (uint64_t)(i < n_decimals ? number->fraction[i] - '0' : 0);
    return fraction % STEP_IN_DECIMALS == 0 &&
           (remainder * STEPS_PER_UNIT + fraction / STEP_IN_DECIMALS) % multiple == 0;
}

bool number_range_has(const struct number_range *range, const struct decimal *number) {
    return is_within(&range->low, 1, number) && is_within(&range->high, -1, number) &&
           (!range->multiple || is_multiple(number, range->multiple));
}

bool number_bounds_allow_integer(struct draft *draft, const struct number_range *range) {
    struct number_range bounds = {range->low, range->high};
    return !range->low.is_set || !range->high.is_set || number_range_has(&bounds, &zero) ||
           number_dfa(draft, &bounds, true).n_states > 0;
}

bool number_bounds_allow_fraction(const struct number_range *range) {
    const struct bound *low = &range->low, *high = &range->high;
    int order = low->is_set && high->is_set ? decimal_compare(&low->value, &high->value) : -1;
    return order < 0 ||
           (order == 0 && !low->is_exclusive && !high->is_exclusive && low->value.fraction[0]);
}

/* A number just within an exclusive bound would be read as the bound itself. */
static struct bound next_double_inwards(struct draft *draft, struct bound bound, int side) {
    double next = nextafter(bound.value.real, side * HUGE_VAL);
    if (!bound.is_set || !bound.is_exclusive || decimal_is_zero(&bound.value) || isinf(next) ||
        isinf(bound.value.real))
        return bound;
    return (struct bound){true, false, decimal_of_real(draft, next)};
}

/* Python compares an integer exactly with the double that it makes of a bound such as 1e23. A range
 * that is too narrow to allow for that stays as it was written. */
static struct number_range within_parsed_bounds(struct draft *draft, struct number_range range) {
    struct number_range parsed = range;
    parsed.low.value = decimal_as_parsed(draft, range.low.value);
    parsed.high.value = decimal_as_parsed(draft, range.high.value);
    number_range_intersect(&parsed, &range);
    bool has_room = !range.low.is_set || !range.high.is_set ||
                    decimal_compare(&parsed.low.value, &parsed.high.value) <= 0;
    return has_room ? parsed : range;
}

/* The sizes of the numbers of one sign. The low bound is always set. Zero has no minus. */
static struct number_range magnitudes(struct draft *draft, const struct number_range *range,
                                      bool is_integer, bool is_negative) {
    struct number_range given = *range, sizes = {{true, is_negative, zero}};
    if (!is_integer) {
        given.low = next_double_inwards(draft, given.low, 1);
        given.high = next_double_inwards(draft, given.high, -1);
    }
    given = within_parsed_bounds(draft, given);
    struct bound bounds[] = {given.low, given.high};
    for (size_t i = 0; i < COUNT_OF(bounds) && is_negative; i++)
        if (bounds[i].is_set && !decimal_is_zero(&bounds[i].value))
            bounds[i].value.is_negative = !bounds[i].value.is_negative;
    number_range_intersect(&sizes,
                           &(struct number_range){bounds[is_negative], bounds[!is_negative]});
    return sizes;
}

/* ---- Digits ---- */

struct digit_rules {
    struct number_range sizes[2]; /* of positive and of negative numbers */
    size_t most_whole, most_fraction;
};

enum phase {
    BEFORE_SIGN,
    IN_WHOLE,
    AFTER_ZERO,
    IN_FRACTION
};

enum order {
    LESS,
    EQUAL,
    GREATER
};

/* The words of a state's name. The orders are those of the digits so far to the two bounds'. */
enum {
    PHASE,
    IS_NEGATIVE,
    N_DIGITS,
    ORDERS,
    N_NAME_WORDS = ORDERS + 2
};

static const struct bound *bound_of(const struct digit_rules *rules, const uint32_t *name,
                                    size_t side) {
    const struct number_range *sizes = &rules->sizes[name[IS_NEGATIVE]];
    return side ? &sizes->high : &sizes->low;
}

static const char *digits_of(const struct bound *bound, const uint32_t *name) {
    return name[PHASE] == IN_FRACTION ? bound->value.fraction : bound->value.whole;
}

static enum order order_after(const struct bound *bound, const uint32_t *name, enum order order,
                              char digit) {
    if (!bound->is_set)
        return LESS;
    const char *digits = digits_of(bound, name);
    bool is_past = name[N_DIGITS] >= strlen(digits);
    if (is_past && name[PHASE] != IN_FRACTION)
        return GREATER;
    int own = is_past ? '0' : digits[name[N_DIGITS]];
    return order != EQUAL ? order : digit < own ? LESS : digit > own ? GREATER : EQUAL;
}

/* If the part that is being read ends here. */
static enum order order_at_end(const struct bound *bound, const uint32_t *name, enum order order) {
    if (!bound->is_set)
        return LESS;
    bool is_short = name[N_DIGITS] < strlen(digits_of(bound, name));
    return is_short && (order == EQUAL || name[PHASE] != IN_FRACTION) ? LESS : order;
}

static bool may_end(const struct digit_rules *rules, const uint32_t *name) {
    for (size_t side = 0; side < 2; side++) {
        const struct bound *bound = bound_of(rules, name, side);
        enum order order = order_at_end(bound, name, name[ORDERS + side]);
        if (order == EQUAL && name[PHASE] != IN_FRACTION && bound->value.fraction[0])
            order = LESS;
        if (order == (side ? GREATER : LESS) || (order == EQUAL && bound->is_exclusive))
            return false;
    }
    return name[N_DIGITS] > 0 || name[PHASE] == AFTER_ZERO;
}

static bool is_empty(const struct number_range *sizes) {
    return sizes->high.is_set && sizes->high.value.is_negative;
}

static bool visit_digits(struct dfa_explorer *explorer, const uint32_t *name, void *context) {
    const struct digit_rules *rules = context;
    uint32_t phase = name[PHASE], n_digits = name[N_DIGITS], next[N_NAME_WORDS];
    if (phase == BEFORE_SIGN)
        dfa_add_edge(explorer, '-', '-', (uint32_t[N_NAME_WORDS]){IN_WHOLE, true, 0, EQUAL, EQUAL});
    if (is_empty(&rules->sizes[name[IS_NEGATIVE]]))
        return false;
    next[IS_NEGATIVE] = name[IS_NEGATIVE];
    bool is_first = phase != AFTER_ZERO && phase != IN_FRACTION && n_digits == 0;
    if (!is_first && phase != IN_FRACTION && rules->most_fraction && n_digits <= EXACT_DIGITS) {
        next[PHASE] = IN_FRACTION;
        next[N_DIGITS] = 0;
        for (size_t side = 0; side < 2; side++)
            next[ORDERS + side] =
                order_at_end(bound_of(rules, name, side), name, name[ORDERS + side]);
        dfa_add_edge(explorer, '.', '.', next);
    }
    size_t most = phase == IN_FRACTION  ? rules->most_fraction
                  : phase == AFTER_ZERO ? 0
                                        : rules->most_whole;
    for (char digit = '0'; digit <= '9' && n_digits < most; digit++) {
        bool is_zero = is_first && digit == '0';
        next[PHASE] = is_zero ? AFTER_ZERO : is_first ? IN_WHOLE : phase;
        next[N_DIGITS] = n_digits + !is_zero;
        for (size_t side = 0; side < 2; side++)
            next[ORDERS + side] = is_zero ? EQUAL
                                          : order_after(bound_of(rules, name, side), name,
                                                        name[ORDERS + side], digit);
        dfa_add_edge(explorer, (uint32_t)digit, (uint32_t)digit, next);
    }
    return may_end(rules, name);
}

/* The multiples of `units` times ten to the power of minus `n_decimals`. */
struct multiple_rules {
    uint64_t units;
    uint32_t n_decimals;
};

/* A state is the remainder of the digits so far, and one more than how many follow the point. */
static bool visit_remainder(struct dfa_explorer *explorer, const uint32_t *name, void *context) {
    const struct multiple_rules *rules = context;
    dfa_add_edge(explorer, '-', '-', name);
    if (name[1] == 0)
        dfa_add_edge(explorer, '.', '.', (uint32_t[]){name[0], 1});
    for (uint32_t digit = 0; digit < 10 && name[1] <= rules->n_decimals; digit++)
        dfa_add_edge(explorer, '0' + digit, '0' + digit,
                     (uint32_t[]){(uint32_t)((10 * (uint64_t)name[0] + digit) % rules->units),
                                  name[1] + (name[1] > 0)});
    uint64_t scaled = name[0];
    for (uint32_t n = name[1] - (name[1] > 0); n < rules->n_decimals; n++)
        scaled *= 10;
    return scaled % rules->units == 0;
}

static struct multiple_rules in_decimals(uint64_t multiple) {
    struct multiple_rules rules = {multiple * STEP_IN_DECIMALS, MULTIPLE_DECIMALS};
    for (; rules.n_decimals > 0 && rules.units % 10 == 0; rules.n_decimals--)
        rules.units /= 10;
    return rules;
}

struct dfa number_dfa(struct draft *draft, const struct number_range *range, bool is_integer) {
    struct multiple_rules multiple = in_decimals(range->multiple);
    is_integer |= range->multiple && multiple.n_decimals == 0;
    struct digit_rules rules = {
        {magnitudes(draft, range, is_integer, false), magnitudes(draft, range, is_integer, true)},
        range->multiple ? EXACT_DIGITS - multiple.n_decimals : WHOLE_DIGITS,
        FRACTION_DIGITS};
    for (const struct number_range *sizes = rules.sizes; sizes < rules.sizes + 2; sizes++) {
        const struct decimal *high = sizes->high.is_set ? &sizes->high.value : &zero;
        rules.most_whole = max_size(rules.most_whole, strlen(sizes->low.value.whole) + 1);
        rules.most_fraction =
            max_size(rules.most_fraction,
                     1 + max_size(strlen(sizes->low.value.fraction), strlen(high->fraction)));
    }
    rules.most_fraction = is_integer        ? 0
                          : range->multiple ? multiple.n_decimals
                                            : rules.most_fraction;
    struct dfa dfa =
        dfa_explore(draft, (uint32_t[N_NAME_WORDS]){BEFORE_SIGN, false, 0, EQUAL, EQUAL},
                    N_NAME_WORDS, visit_digits, &rules);
    if (!range->multiple)
        return dfa;
    return dfa_combine(draft, dfa, DFA_AND,
                       dfa_explore(draft, (uint32_t[2]){0}, 2, visit_remainder, &multiple));
}

/* ---- Exponents ---- */

/* That of the first digit of a number above zero. */
static long exponent_of(const struct decimal *number) {
    return number->whole[0] ? (long)strlen(number->whole) - 1
                            : -(long)strspn(number->fraction, "0") - 1;
}

/* The exponents of one sign, whose sizes are within these. */
static struct expr *exponents(struct draft *draft, struct expr *sign, long low, long high) {
    struct number_range range = {{true, false, decimal_of_real(draft, (double)(low > 0 ? low : 0))},
                                 {true, false, decimal_of_real(draft, (double)high)}};
    return SEQUENCE(draft, sign, expr_optional(draft, expr_text(draft, "0")),
                    dfa_expr(draft, number_dfa(draft, &range, true), SPELLING_UTF8, UNBOUNDED));
}

/* A large integer bound is compared exactly with a double, which may have been rounded past it. */
static long safe_exponent_of(struct draft *draft, struct decimal bound, int side) {
    if (!bound.is_real && strlen(bound.whole) > EXACT_DIGITS && bound.real < DBL_MAX)
        bound = decimal_of_real(draft, nextafter(bound.real, side * HUGE_VAL));
    return exponent_of(&bound);
}

/* Only for the powers of ten that lie wholly within the range. */
static struct expr *scientific(struct draft *draft, struct number_range sizes, const char *sign) {
    if (is_empty(&sizes) || (sizes.high.is_set && decimal_is_zero(&sizes.high.value)))
        return expr_nothing(draft);
    long low = decimal_is_zero(&sizes.low.value) ? LOWEST_EXPONENT
                                                 : safe_exponent_of(draft, sizes.low.value, 1) + 1;
    long high =
        sizes.high.is_set ? safe_exponent_of(draft, sizes.high.value, -1) - 1 : HIGHEST_EXPONENT;
    high = high < HIGHEST_EXPONENT ? high : HIGHEST_EXPONENT;
    struct expr *digits = expr_repeat(draft, expr_ascii(draft, "09"), 1, DBL_DECIMAL_DIG);
    return SEQUENCE(
        draft, expr_text(draft, sign), expr_ascii(draft, "19"),
        expr_optional(draft, SEQUENCE(draft, expr_text(draft, "."), digits)),
        expr_ascii(draft, "eeEE"),
        CHOICE(draft, exponents(draft, expr_text(draft, "-"), -high, -low),
               exponents(draft, expr_optional(draft, expr_text(draft, "+")), low, high)));
}

struct expr *number_expr(struct draft *draft, const struct number_range *range, bool is_integer) {
    struct expr *plain =
        dfa_expr(draft, number_dfa(draft, range, is_integer), SPELLING_UTF8, UNBOUNDED);
    if (is_integer || range->multiple)
        return plain;
    return CHOICE(draft, plain, scientific(draft, magnitudes(draft, range, false, false), ""),
                  scientific(draft, magnitudes(draft, range, false, true), "-"));
}
