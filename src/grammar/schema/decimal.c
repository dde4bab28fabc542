#include "grammar/schema/decimal.h"

#include "base/json.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_PLAIN_ZEROS = 20
};

bool decimal_is_number(const json_t *value) {
    return json_is_number(value) || json_wide_digits(value);
}

static struct decimal of_digits(const char *text, double real) {
    const char *whole = text + strspn(text, "-0");
    return (struct decimal){text[0] == '-' && whole[0], whole, "", real};
}

struct decimal decimal_of_json(struct draft *draft, const json_t *number) {
    const char *wide = json_wide_digits(number);
    if (wide) {
        draft_spend(draft, strlen(wide));
        return of_digits(wide, strtod(wide, NULL));
    }
    if (json_is_real(number))
        return decimal_of_real(draft, json_real_value(number));
    return of_digits(draft_format(draft, "%" PRId64, (int64_t)json_integer_value(number)),
                     json_number_value(number));
}

/* The C library's point is the locale's, so only the digits and the exponent are taken.
 * A normal double that fewer than DBL_DIG digits tell apart has zeros after those. */
struct decimal decimal_of_real(struct draft *draft, double real) {
    char text[40], digits[DBL_DECIMAL_DIG + 1];
    for (int n_after = isnormal(real) ? DBL_DIG - 1 : 0; n_after < DBL_DECIMAL_DIG; n_after++) {
        snprintf(text, sizeof text, "%.*e", n_after, real);
        draft_spend(draft, 100);
        if (strtod(text, NULL) == real)
            break;
    }
    const char *exponent = strchr(text, 'e');
    long n_digits = 0, n_whole = strtol(exponent + 1, NULL, 10) + 1;
    for (const char *at = text; at < exponent; at++)
        if (*at >= '0' && *at <= '9')
            digits[n_digits++] = *at;
    if (real == 0)
        return of_digits("0", 0);
    while (n_digits > 0 && digits[n_digits - 1] == '0')
        n_digits--;
    char *whole = draft_array(draft, (size_t)(labs(n_whole) + n_digits + 2), 1), *at = whole;
    for (long i = 0; i < n_whole; i++)
        *at++ = (char)(i < n_digits ? digits[i] : '0');
    char *fraction = ++at;
    for (long i = n_whole; i < n_digits; i++)
        *at++ = (char)(i >= 0 ? digits[i] : '0');
    return (struct decimal){real < 0, whole, fraction, real, true};
}

struct decimal decimal_as_parsed(struct draft *draft, struct decimal number) {
    if (!number.is_real || fabs(number.real) < ldexp(1, DBL_MANT_DIG))
        return number;
    return of_digits(draft_format(draft, "%.0f", number.real), number.real);
}

int decimal_compare(const struct decimal *a, const struct decimal *b) {
    if (a->is_negative != b->is_negative)
        return a->is_negative ? -1 : 1;
    size_t n_a = strlen(a->whole), n_b = strlen(b->whole);
    int order = n_a != n_b ? (n_a > n_b) - (n_a < n_b) : strcmp(a->whole, b->whole);
    order = order ? order : strcmp(a->fraction, b->fraction);
    return a->is_negative ? -order : order;
}

const char *decimal_text(struct draft *draft, const struct decimal *number) {
    const char *sign = number->is_negative ? "-" : "", *whole = number->whole;
    size_t n_zeros = whole[0] ? 0 : strspn(number->fraction, "0");
    size_t n_whole = strlen(whole), n_leading = n_whole;
    while (n_leading > 0 && whole[n_leading - 1] == '0')
        n_leading--;
    if (n_zeros > MOST_PLAIN_ZEROS) {
        const char *digits = number->fraction + n_zeros;
        return draft_format(draft, "%s%se-%zu", sign, digits, n_zeros + strlen(digits));
    }
    /* A parser makes a double of what has an exponent, and may keep other integers exact. */
    if (number->is_real && (n_whole - n_leading > MOST_PLAIN_ZEROS ||
                            strcmp(whole, decimal_as_parsed(draft, *number).whole) != 0))
        return draft_format(draft, "%s%.*se%zu", sign, (int)n_leading, whole, n_whole - n_leading);
    return draft_format(draft, "%s%s%s%s", sign, whole[0] ? whole : "0",
                        number->fraction[0] ? "." : "", number->fraction);
}
