#include "jinja/number.h"

#include "base/ascii.h"
#include "jinja/str.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DIGITS = 17, /* tell any two doubles apart */
    TEXT_BYTES = 32
};

void jnum_fail_overflow(struct run *run) {
    jinja_fail(run, "an integer does not fit in 64 bits");
}

int64_t jnum_truncate(struct run *run, double real) {
    if (!(real >= -0x1p63 && real < 0x1p63))
        jnum_fail_overflow(run);
    return (int64_t)real;
}

/* Writes "d.ddde+xx" with as few digits as read back as `magnitude`. */
static void shortest_scientific(double magnitude, char text[TEXT_BYTES]) {
    for (int precision = 0; precision < MAX_DIGITS; precision++) {
        snprintf(text, TEXT_BYTES, "%.*e", precision, magnitude);
        double read = strtod(text, NULL);
        char *last_digit = text + strcspn(text, "e") - 1;
        /* Doubles are twice as dense below a power of two, so the decimal above it can read back
         * where the nearer one below does not. */
        if (read < magnitude && *last_digit < '9') {
            ++*last_digit;
            read = strtod(text, NULL);
        }
        if (read == magnitude)
            return;
    }
}

void jnum_add_float(struct run *run, struct value *string, double real, bool is_data) {
    if (signbit(real) && !isnan(real))
        jstr_puts(run, string, "-", is_data);
    if (!isfinite(real)) {
        jstr_puts(run, string, isnan(real) ? "nan" : "inf", is_data);
        return;
    }
    char text[TEXT_BYTES];
    jinja_spend(run, 10 * MAX_DIGITS);
    shortest_scientific(fabs(real), text);
    int n_mantissa = (int)strcspn(text, "e");
    int exponent = (int)strtol(text + n_mantissa + 1, NULL, 10);
    const char *tail = text + 2, *zeros = "0000000000000000"; /* the digits after the first */
    int n_tail = n_mantissa > 2 ? n_mantissa - 2 : 0;
    if (exponent < -4 || exponent >= 16)
        jstr_puts(run, string, text, is_data);
    else if (exponent < 0)
        jstr_printf(run, string, is_data, "0.%.*s%c%.*s", -exponent - 1, zeros, text[0], n_tail,
                    tail);
    else if (exponent >= n_tail)
        jstr_printf(run, string, is_data, "%c%.*s%.*s.0", text[0], n_tail, tail, exponent - n_tail,
                    zeros);
    else
        jstr_printf(run, string, is_data, "%c%.*s.%.*s", text[0], exponent, tail, n_tail - exponent,
                    tail + exponent);
}

/* Drops the spaces around a number and its sign. */
static struct value take_sign(struct run *run, struct value text, bool *is_negative) {
    jinja_spend(run, text.size);
    text = jstr_strip(run, text, jv_empty(KIND_NONE), SIDE_BOTH);
    *is_negative = jstr_has_at(text, 0, "-");
    return jstr_from(text, *is_negative || jstr_has_at(text, 0, "+"));
}

static int prefix_base(struct value text) {
    int32_t letter = jstr_has_at(text, 0, "0") ? jstr_code(text, 1) | ('a' - 'A') : 0;
    return letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
}

bool jnum_parse_int(struct run *run, struct value text, int64_t base, int64_t *integer) {
    bool is_negative, overflows = false, follows_digit = false;
    text = take_sign(run, text, &is_negative);
    if (prefix_base(text) && (base == 0 || base == prefix_base(text))) {
        base = prefix_base(text);
        text = jstr_from(text, jstr_has_at(text, 2, "_") ? 3 : 2);
    }
    base = base ? base : 10;
    if (base < 2 || base > 36)
        return false;
    *integer = 0;
    for (size_t at = 0; at < text.size; at++) {
        int digit = ascii_digit_value(jstr_code(text, at));
        if (digit >= base && !(follows_digit && jstr_has_at(text, at, "_")))
            return false;
        follows_digit = digit < base;
        if (follows_digit)
            overflows |= __builtin_mul_overflow(*integer, base, integer) ||
                         __builtin_add_overflow(*integer, is_negative ? -digit : digit, integer);
    }
    if (follows_digit && overflows)
        jnum_fail_overflow(run);
    return follows_digit;
}

bool jnum_parse_float(struct run *run, struct value text, double *real) {
    bool is_negative;
    text = take_sign(run, text, &is_negative);
    struct value cleaned = jstr_own(run, is_negative ? "-" : "+");
    for (size_t at = 0; at < text.size; at++) {
        const char *byte = jstr_text(text) + at;
        if (strchr("xX(", *byte)) /* strtod alone would take "0x1p3" and "nan(1)" */
            return false;
        bool is_spacer = *byte == '_' && at > 0 && ascii_is_digit(byte[-1]) &&
                         ascii_is_digit(jstr_code(text, at + 1));
        jstr_add(run, &cleaned, byte, !is_spacer, false);
    }
    jstr_add(run, &cleaned, "", 1, false);
    char *end;
    *real = strtod(jstr_text(cleaned), &end);
    return *end == '\0';
}
